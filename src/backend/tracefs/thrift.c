/*
 * The kernel reads every word of a tail at every hit, however short the string: some 25 us for 4K.
 * That is nothing to most probes, and ten times the cost of a hot one.
 */
#include "backend/tracefs/thrift.h"

#include <signal.h>

#include "base/clock.h"

/* A read takes up to 50 ns: so a twentieth of a CPU, and 50 ms beyond that. */
#define ALLOWED_NS_A_READ 1000
#define MOST_DEBT 1000000

/* The kernel fetches for an event until its last user has gone, and is slow to see that one off. */
static void *close_tails(void *fds)
{
	close_in_turn(fds);
	return NULL;
}

static void drop(struct thrift *thrift, enum piece_kind kind)
{
	struct thrift_account *account = &thrift->accounts[kind];
	struct formats *formats = thrift->arming->formats;
	sigset_t all, before;

	account->is_dropped = true;
	for (size_t i = 0; i < formats->all.count; i++) {
		if (formats->all.items[i].kind != kind)
			continue;
		arming_drop(thrift->arming, i, &account->fds);
		definitions_let_go(&formats->definitions, i, &account->fds);
	}
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	account->has_closer = !pthread_create(&account->closer, NULL, close_tails, &account->fds);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!account->has_closer)
		close_tails(&account->fds);
}

void thrift_release(struct thrift *thrift)
{
	for (int kind = PIECE_NEAR; kind < PIECE_KIND_COUNT; kind++) {
		if (thrift->accounts[kind].has_closer)
			pthread_join(thrift->accounts[kind].closer, NULL);
		thrift->accounts[kind].has_closer = false;
	}
}

static int restore(struct thrift *thrift, struct error *err)
{
	struct formats *formats = thrift->arming->formats;
	int result = 0;

	notice("a long string came after a flood of short ones, and was cut; later ones will be "
	       "whole, as all are with --max-string 4K");
	thrift_release(thrift);
	thrift->is_over = true;
	for (size_t i = 0; i < formats->all.count && !result; i++) {
		if (!thrift->accounts[formats->all.items[i].kind].is_dropped)
			continue;
		result = definitions_hold(&formats->definitions, i, err);
		if (!result)
			result = arming_restore(thrift->arming, i, err);
	}
	return result;
}

int thrift_update(struct thrift *thrift, struct error *err)
{
	uint64_t now = clock_now(), allowed = (now - thrift->updated_ns) / ALLOWED_NS_A_READ;

	thrift->updated_ns = now;
	for (int kind = PIECE_NEAR; kind < PIECE_KIND_COUNT && !thrift->is_over; kind++) {
		struct thrift_account *account = &thrift->accounts[kind];
		bool is_needed = thrift->decoder->values.has_needed[kind];

		if (account->is_dropped && is_needed)
			return restore(thrift, err);
		account->debt -= allowed < account->debt ? allowed : account->debt;
		account->debt += thrift->decoder->effort[kind] - account->effort;
		account->effort = thrift->decoder->effort[kind];
		if (!account->is_dropped && !is_needed && account->debt > MOST_DEBT)
			drop(thrift, kind);
	}
	return 0;
}
