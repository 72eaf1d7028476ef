#pragma once

/* Prints its callers as libgcc's unwinder finds them, and fires stack:witness. */
void witness(void);

/* Keeps a function, and its frame during its last call. */
#define KEEP __attribute__((noinline, used))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")
