#include "backend/shield.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_BYTES 32768

struct call {
	int (*function)(void *context);
	void *context;
	int result;
};

struct system_call {
	long number;
	uintptr_t arguments[5];
};

static int run_child(void *context)
{
	struct call *call = context;

	setpgid(0, 0); /* out of reach of a kill of the whole job, too */
	call->result = call->function(call->context);
	return 0;
}

int shielded_call(int (*function)(void *context), void *context)
{
	struct call call = { function, context, -EINTR };
	alignas(16) char stack[STACK_BYTES];
	sigset_t all, before;
	pid_t child;

	/* Our handlers must not run in the child. It sends no SIGCHLD, so nothing else reaps it. */
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	child = clone(run_child, stack + sizeof(stack), CLONE_VM | CLONE_FILES | CLONE_VFORK,
		      &call);
	if (child < 0)
		call.result = function(context);
	else
		waitpid(child, NULL, __WCLONE);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return call.result;
}

static int make_system_call(void *context)
{
	const struct system_call *call = context;
	const uintptr_t *with = call->arguments;
	long result = syscall(call->number, with[0], with[1], with[2], with[3], with[4]);

	return result < 0 ? -errno : (int)result;
}

int shielded_syscall(long number, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e)
{
	return shielded_call(make_system_call, &(struct system_call){ number, { a, b, c, d, e } });
}

int shielded_close(int fd)
{
	return shielded_syscall(SYS_close, fd, 0, 0, 0, 0);
}
