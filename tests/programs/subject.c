/*
 * What the script tests trace.
 *
 *   subject                 fires each probe with fixed values
 *   subject THREADS COUNT   fires subject:spin(thread, i) COUNT times in each thread
 *   subject -               says "ready", then fires subject:line(text) for each line of input
 */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>

#define KEPT __attribute__((noipa))

struct point {
	int x, y;
};

struct shape {
	char tag;
	long area;
	char name[8];
	short sides[3];
	struct point origin;
	struct shape *next;
	unsigned int low : 3, high : 7;
	int negative : 4;
	union {
		uint32_t address;
		uint8_t octets[4];
	};
	uint8_t mac[6];
};

struct shape square = { .tag = 's', .area = 16, .name = "square" };
struct shape triangle = {
	't',
	-6,
	"triangle",
	{ 3, 4, -5 },
	{ 1, -2 },
	&square,
	5,
	100,
	-3,
	{ 0x0100007f },
	{ 0x02, 0x42, 0xac, 0x11, 0x00, 0xff },
};
const char *words[] = { "ls", "-l", "a b", NULL };
uint32_t answer = 42;
char long_text[2001];
long spins;

KEPT void integers(int8_t a, uint8_t b, int16_t c, uint16_t d, int32_t e, uint32_t f, int64_t g,
		   uint64_t h)
{
	DTRACE_PROBE8(subject, integers, a, b, c, d, e, f, g, h);
}

KEPT void floats(double wide, float narrow)
{
	DTRACE_PROBE2(subject, floats, wide, narrow);
}

KEPT long add(long left, long right)
{
	return left + right;
}

KEPT const char *name_of(struct shape *shape)
{
	return shape->name;
}

KEPT int inner(int depth)
{
	DTRACE_PROBE1(subject, deep, depth);
	return depth;
}

KEPT int outer(int depth)
{
	return inner(depth + 1) + 1;
}

static void fire_each(void)
{
	memset(long_text, 'x', sizeof(long_text) - 1);
	integers(-3, 250, -300, 65000, -70000, 4000000000U, -5000000000LL, UINT64_MAX);
	DTRACE_PROBE12(subject, twelve, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, -12);
	floats(2.5, -0.75F);
	DTRACE_PROBE2(subject, text, &"hello world"[0], 5);
	DTRACE_PROBE1(subject, long_text, &long_text[0]);
	DTRACE_PROBE1(subject, control, &"\033[2Jred\r\a\xff \"caf\xc3\xa9\"\t|"[0]);
	DTRACE_PROBE2(subject, bad, 8L, 0L);
	DTRACE_PROBE1(subject, shape, &triangle);
	DTRACE_PROBE1(subject, words, &words[0]);
	DTRACE_PROBE2(subject, code, &add, &answer);
	DTRACE_PROBE1(subject, twice, 1);
	DTRACE_PROBE1(subject, twice, -2L);
	for (int i = 0; i < 10; i++)
		DTRACE_PROBE2(subject, tick, i, i % 2 ? "odd" : "even");
	add(40, 2);
	name_of(&square);
	for (int i = 0; i < 3; i++)
		outer(i);
}

static void *spin(void *thread)
{
	for (long i = 0; i < spins; i++)
		DTRACE_PROBE2(subject, spin, (long)thread, i);
	return NULL;
}

static void run_threads(long count)
{
	pthread_t threads[count];

	for (long i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, spin, (void *)i);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static void follow_input(void)
{
	char line[256];

	puts("ready");
	fflush(stdout);
	while (fgets(line, sizeof(line), stdin)) {
		line[strcspn(line, "\n")] = 0;
		DTRACE_PROBE1(subject, line, &line[0]);
	}
}

int main(int argc, char **argv)
{
	if (argc == 1) {
		fire_each();
	} else if (argc == 2) {
		follow_input();
	} else {
		spins = atol(argv[2]);
		run_threads(atol(argv[1]));
	}
	return 0;
}
