#pragma once

#include "base/buffer.h"
#include "codegen/program.h"

/* Appends the instructions in the verifier's notation, with function names and comments. */
void program_add_text(const struct program *program, struct buffer *out);
