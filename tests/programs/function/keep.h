/* A function that keeps its name and its convention. */
#ifdef __clang__
#define KEEP __attribute__((noinline, used))
#else
#define KEEP __attribute__((noipa))
#endif

/* Makes the compiler believe that a value is used. */
#define USE(value) __asm__ volatile("" : : "g"(value) : "memory")
