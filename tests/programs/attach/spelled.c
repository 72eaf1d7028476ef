/* One probe for each rare operand form. Each has the form first, and then the right value. */
#include "note.h"

long table[4] = { 100, -200, 300, -400 };
int lone = -77;
__thread long own[3] = { 5, -6, 7 };

int main(void)
{
	long *volatile base = table;

#ifdef __x86_64__
	NOTE(plus, "-8@+24(%0) -8@%1", "r"(base), "r"(-400L));
	NOTE(high_byte, "1@%%ah -8@%1", "a"(0x1234L), "r"(0x12L));
	NOTE(high_signed, "-1@%%bh -8@%1", "b"(0xfe00L), "r"(-2L));
	NOTE(indexed, "-8@8(%0,%1,8) -8@%2", "r"(base), "r"(2L), "r"(-400L));
	NOTE(symbol, "-8@8+table(%%rip) -8@%0", "r"(-200L));
	NOTE(got, "8@lone@GOTPCREL(%%rip) 8@%0", "r"(&lone));
	NOTE(thread, "-8@%%fs:8+own@tpoff -8@%0", "r"(-6L));
	NOTE(thread_indexed, "-8@%%fs:own@tpoff(,%0,8) -8@%1", "r"(2L), "r"(7L));
	NOTE(narrow_constant, "1@$-56 -8@%0", "r"(200L));
	NOTE(no_size, "%0 8@%0", "r"(base));
#else
	long page;

	NOTE(offset, "-8@[%0, 8] -8@%1", "r"(base), "r"(-200L));
	NOTE(hash, "-8@[%0, #16] -8@%1", "r"(base), "r"(300L));
	NOTE(base, "-8@[%0] -8@%1", "r"(base), "r"(100L));
	NOTE(indexed, "-8@[%0, %1] -8@%2", "r"(base), "r"(24L), "r"(-400L));
	NOTE(shifted, "-8@[%0, %1, lsl 3] -8@%2", "r"(base), "r"(2L), "r"(300L));
	NOTE(signed_index, "-8@[%0, %w1, sxtw 3] -8@%2", "r"(base + 3), "r"(0x12fffffffeL),
	     "r"(-200L));
	NOTE(unsigned_index, "-8@[%0, %w1, uxtw] -8@%2", "r"(base), "r"(0x1200000010L), "r"(300L));
	__asm__("adrp %0, lone" : "=r"(page));
	NOTE(low_bits, "-4@[%0, #:lo12:lone] -8@%1", "r"(page), "r"(-77L));
	NOTE(thread, "-8@[%0, 8] -8@%1", "r"(own), "r"(-6L));
	__asm__ volatile("ldr %0, [sp]" : "=r"(page));
	NOTE(stack_top, "-8@[sp] -8@%0", "r"(page));
#endif
	return own[0] != 5;
}
