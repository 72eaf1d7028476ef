/*
 * capable MASK COMMAND...: runs COMMAND as nobody with just those capabilities, and with tracefs
 * mounted as most machines have it, though in a namespace of its own.
 */
#define _GNU_SOURCE
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NOBODY 65534

int main(int argc, char **argv)
{
	unsigned long long mask = strtoull(argv[1], NULL, 10);
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[] = { { mask, mask, mask },
						 { mask >> 32, mask >> 32, mask >> 32 } };

	if (access("/sys/kernel/tracing/uprobe_events", F_OK) &&
	    (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	     mount("tracefs", "/sys/kernel/tracing", "tracefs", 0, NULL)))
		return 124;
	if (prctl(PR_SET_KEEPCAPS, 1) || setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY) ||
	    syscall(SYS_capset, &header, sets))
		return 125;
	for (int number = 0; number < 64; number++)
		if (mask >> number & 1)
			prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, number, 0, 0);
	execv(argv[2], argv + 2);
	return 127;
}
