#include "backend/choice.h"

#include <errno.h>
#include <linux/capability.h>

#include "backend/kernel.h"
#include "backend/tracefs/tracefs.h"
#include "backend/tracer.h"

/* Without multi links, programs are attached to perf events, which root is seldom denied. */
int backend_check_bpf(struct error *err)
{
	struct kernel kernel = { 0 };
	int result = tracer_check_usable(err);

	if (result || kernel_grants(CAP_SYS_ADMIN) || kernel_has(&kernel, FEATURE_MULTI_LINKS))
		return result;
	result = tracefs_check_perf_events(err);
	/* "/" is no regular file, so this never makes a probe. */
	if (!result && kernel_open_uprobe("/", 0, 0, false) == -EACCES)
		return error_set(
			err, EACCES,
			"without multi-uprobe links, this kernel attaches BPF programs only "
			"for CAP_SYS_ADMIN; run sdtrace as root, or with that capability");
	return result;
}

int backend_choose(struct error *err)
{
	int result = backend_check_bpf(err);
	struct error second;

	if (!result)
		return BACKEND_BPF;
	if (!tracefs_check_usable(&second))
		return BACKEND_TRACEFS;
	/* Without privileges, both have the same cause. */
	if (!kernel_grants(CAP_PERFMON) && !kernel_grants(CAP_SYS_ADMIN))
		return result;
	return error_set(err, -result, "%s\nThe tracefs backend cannot be used either: %s",
			 err->message, second.message);
}
