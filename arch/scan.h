/* The tokens that all operand grammars share. Each skips blanks, and advances only on a match. */
#pragma once

#include "arch/arch.h"

#define NOT_SAVED_REGISTER "the kernel does not give probes the vector and floating-point registers"

bool scan_char(struct operand_parse *parse, char wanted);
/* Without regard to case. */
bool scan_text(struct operand_parse *parse, const char *wanted);
bool scan_end(struct operand_parse *parse);

/* The length of the name at `at`, which is not consumed; 0 if there is none. */
size_t scan_peek_name(struct operand_parse *parse);
/* A whole name. */
bool scan_word(struct operand_parse *parse, const char *wanted);

/* A register by its name in the architecture's table. */
bool scan_register(struct operand_parse *parse, int16_t *number);
/* A name made of one of `letters` and a number, such as v12. */
bool scan_numbered(struct operand_parse *parse, const char *letters, unsigned *number);

/* Decimal, 0x or octal, with an optional sign; it wraps to 64 bits as in an assembler. */
bool scan_number(struct operand_parse *parse, int64_t *number);

/* Adds one number, or the operand's only symbol with any @suffix, to the operand. */
bool scan_term(struct operand_parse *parse, bool negated);
/* Terms joined by + and -. */
bool scan_sum(struct operand_parse *parse);

/* These end a parser: the first if the text is used up, the second always. */
bool scan_finish(struct operand_parse *parse, enum operand_kind kind);
bool scan_refuse(struct operand_parse *parse, const char *reason);
