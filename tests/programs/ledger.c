/*
 * ledger COUNT [THREADS]: each thread makes COUNT transfers, or with 0 goes on for ever.
 *
 * Transfer i fires begin(i, name), then entry(amount, name, rate) from post(), then end(i). Its
 * name is NAMES[i % 4] and its amount i * 7 - 20. Every third is a withdrawal, with an inner begin
 * and end for the id -i - 1. Transfer 5 takes 50 ms, and the last of each thread never ends.
 */
#include <pthread.h>
#include <stdlib.h>
#include <sys/sdt.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, noclone))

static const char *const NAMES[] = { "rent", "caf\xc3\xa9 \"x\";\n", "</svg><script>", NULL };
static volatile long count, balance;

KEEP long post(long amount, const char *name)
{
	volatile double rate = amount / 4.0;

	DTRACE_PROBE3(ledger, entry, amount, name, rate);
	return balance = amount;
}

/* The build gives this one a name that is markup. */
KEEP void withdraw(long id, long amount, const char *name)
{
	DTRACE_PROBE2(ledger, begin, -id - 1, name);
	post(amount, name);
	DTRACE_PROBE1(ledger, end, -id - 1);
}

KEEP void deposit(long amount, const char *name)
{
	balance = post(amount, name);
}

KEEP void *transfer_all(void *unused)
{
	for (long i = 0; !count || i < count; i++) {
		DTRACE_PROBE2(ledger, begin, i, NAMES[i % 4]);
		if (i % 3)
			deposit(i * 7 - 20, NAMES[i % 4]);
		else
			withdraw(i, i * 7 - 20, NAMES[i % 4]);
		if (i == 5 || !count)
			usleep(i == 5 ? 50000 : 100);
		if (i != count - 1)
			DTRACE_PROBE1(ledger, end, i);
	}
	return unused;
}

int main(int argc, char **argv)
{
	int others = argc > 2 ? atoi(argv[2]) - 1 : 0;
	pthread_t threads[8];

	count = atol(argv[1]);
	for (int i = 0; i < others; i++)
		pthread_create(&threads[i], NULL, transfer_all, NULL);
	transfer_all(NULL);
	for (int i = 0; i < others; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
