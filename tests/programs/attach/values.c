/* Fires each probe once, t:two once at each of its sites, with values that the tests know. */
#include <sys/sdt.h>

#define OPAQUE __attribute__((noipa))

int global = 42, array[8] = { 11, 22, 33, 44 };

/* Far enough from all else that no access and no read-ahead maps its page. */
static const struct {
	char before[1 << 20], text[32], after[1 << 20];
} cold = { { 1 }, "never-touched", { 1 } };

OPAQUE void floats(double wide, float narrow)
{
	STAP_PROBE2(t, floats, wide, narrow);
}

OPAQUE void twelve(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j,
		   long k, long l)
{
	STAP_PROBE12(t, twelve, a, b, c, d, e, f, g, h, i, j, k, l);
}

OPAQUE void widths(signed char a, short b, int c, long d, unsigned char e, unsigned int f)
{
	STAP_PROBE6(t, widths, a, b, c, d, e, f);
}

OPAQUE void globals(void)
{
	STAP_PROBE2(t, globals, global, array[2]);
}

OPAQUE void indexed(int *items, long index)
{
	STAP_PROBE1(t, indexed, items[index]);
}

OPAQUE void untouched(const char *text)
{
	STAP_PROBE1(t, cold, text);
}

OPAQUE void first_site(int value)
{
	STAP_PROBE1(t, two, value);
}

OPAQUE void second_site(int unused, int value)
{
	STAP_PROBE1(t, two, value);
}

OPAQUE void typed(int letter, int flags, void *function, void *data)
{
	STAP_PROBE4(t, typed, letter, flags, function, data);
}

int main(void)
{
	floats(3.5, -0.25f);
	twelve(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12);
	widths(-1, -2, -3, -4, 255, -1u);
	globals();
	indexed(array, 2);
	untouched(cold.text);
	STAP_PROBE3(t, constants, -5, 0x123456789abcdefL, 0xf7f6f5f4f3f2f1f0UL);
	first_site(1);
	second_site(99, 2);
	typed('x', -2, indexed, &array[1]);
	return 0;
}
