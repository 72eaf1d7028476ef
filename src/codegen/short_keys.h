/*
 * A digested key is kept in its entry, and a string's capacity of 4 KiB makes that an allocation of
 * 8 KiB. Most strings are far shorter. So an entry keeps only the start of each, with its true
 * length, and a key that is longer goes whole into a second map, under the same kernel's key.
 */
#pragma once

#include "codegen/layout.h"

/* The type with less capacity for its strings and buffers; the same if that would gain little. */
const struct type *short_key_type(const struct type *type, struct arena *arena);

/* Whether the key that an entry keeps is all of it. */
bool short_key_is_whole(const struct type *short_type, const void *bytes);

/* For a key whose whole the kernel had no memory for. */
void short_key_mark_cut(const struct type *short_type, void *bytes);
