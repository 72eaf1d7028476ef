/* From the words of a stack to its named frames. */
#pragma once

#include "stack/catalog.h"
#include "stack/frame.h"

struct names;

struct names *names_new(struct catalog *catalog, bool with_lines);
void names_free(struct names *names);
/* Before anything is named. */
void names_keep_mangling(struct names *names);

/* A stack that starts at this frame is shown as starting so many bytes before it. */
void names_note_moved(struct names *names, uint64_t frame, uint32_t distance);

/* The stack that names_stack() made of these words, if that still holds; else NULL. */
const struct stack *names_recall(struct names *names, const uint64_t *words, size_t count);

/* words[0] is an enum walk_end, and frames follow. They may be changed. Never NULL. */
const struct stack *names_stack(struct names *names, uint64_t *words, size_t count);

/* Demangled, and as long-lived as the names. */
const char *names_spell(struct names *names, const struct symbol *symbol);
