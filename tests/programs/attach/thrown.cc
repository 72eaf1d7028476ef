// Spans 3 to 5 are left by an exception. Prints the bounds of each span that ends.
#include <cstdio>
#include <ctime>
#include <sys/sdt.h>

static long now()
{
	timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

struct Span {
	long id, before = now(), after = 0;

	__attribute__((always_inline)) void begin()
	{
		STAP_PROBE2(t, begin, id, "span");
		after = now();
	}

	__attribute__((always_inline)) void end() const
	{
		long least = now() - after;

		STAP_PROBE1(t, end, id);
		printf("%ld %ld %ld\n", id, least, now() - before);
	}
};

__attribute__((noipa)) static void descend(long id)
{
	Span span{ id };

	span.begin();
	if (id == 5)
		throw id;
	try {
		descend(id + 1);
	} catch (long) {
		if (id != 2)
			throw;
	}
	span.end();
}

__attribute__((noipa)) static void begin_for_caller(Span &span)
{
	span.begin();
}

// Starts in one frame, and one in a helper's that is gone when it ends, still nest.
__attribute__((noipa)) static void nest()
{
	Span outer{ 6 }, middle{ 7 }, inner{ 8 }, next{ 9 };

	outer.begin();
	middle.begin();
	begin_for_caller(inner);
	inner.end();
	middle.end();
	outer.end();
	next.begin();
	next.end();
}

int main()
{
	descend(1);
	nest();
}
