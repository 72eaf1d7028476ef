#pragma once

#include "sdt/operands.h"

/*
 * A position-independent program with `var` at 0x4120, the function `fn` at 0x1100, `shared` in the
 * GOT slot 0x3fd0, the GOT at 0x4000, two symbols called `twice`, and `tls` at offset 8 of a
 * thread-local block of 20 bytes, aligned to 32.
 */
struct operand_file fake_operand_file(const struct arch *arch);
