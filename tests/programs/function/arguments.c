/* Calls one function for each way in which arguments are passed. */
#include <stdbool.h>
#include <stddef.h>

#include "keep.h"

struct pair {
	int x, y;
};
struct wide {
	long a, b;
};
struct mixed {
	double d;
	long n;
};
struct floats {
	float x, y, z;
};
struct large {
	long words[5];
};

typedef struct {
	short level;
} settings;

struct node {
	char tag;
	long value;
	unsigned low : 3, high : 9;
	int negative : 5;
	union {
		int number;
		unsigned char bytes[4];
	};
	struct pair corner;
	char name[8];
	int grid[2][3];
	settings *settings;
	const char *text;
	struct node *next;
};

volatile long sink;
volatile double float_sink;

KEEP long many(long a, long b, long c, long d, long e, long f, long g, long h, long i, int j)
{
	return sink = a + b + c + d + e + f + g + h + i + j;
}

KEEP int narrow(signed char a, unsigned short b, int c, bool d)
{
	return sink = a + b + c + d;
}

KEEP double with_floats(double a, int b, float c, long d)
{
	return float_sink = a + b + c + d;
}

KEEP void by_value(struct pair p, struct wide w, int a, struct mixed m, struct floats f, int b,
		   struct large l, int c, int d, int e)
{
	sink = p.x + w.b + a + m.n + f.z + b + l.words[4] + c + d + e;
}

KEEP struct large makes_large(int a)
{
	return (struct large){ { a, sink } };
}

KEEP const char *texts(const char *name, const char *key, size_t len, char *buffer, size_t size)
{
	USE(key);
	USE(len);
	USE(buffer);
	USE(size);
	return name + 1;
}

KEEP long walk(struct node *node)
{
	return sink = node->value;
}

int main(void)
{
	static settings chosen = { -3 };
	static struct node last = { .value = 77 };
	static struct node first = { 'n',      -5,	5,
				     300,      -7,	{ 258 },
				     { 8, 9 }, "first", { { 0 }, { 0, 0, 6 } },
				     &chosen,  "words", &last };
	char buffer[8];

	many(1, 2, 3, 4, 5, 6, 7, 8, 9, -10);
	narrow(-1, 65535, -3, true);
	with_floats(1.5, 2, 3.5f, 4);
	by_value((struct pair){ 1, 2 }, (struct wide){ 3, 4 }, 11, (struct mixed){ 5, 6 },
		 (struct floats){ 7, 8, 9 }, 12, (struct large){ { 0 } }, 13, 14, 15);
	sink = makes_large(21).words[0];
	USE(texts("name", "keyboard", 3, buffer, sizeof(buffer)));
	return walk(&first) != -5;
}
