#include "backend/choice.h"

#include <linux/capability.h>

#include "backend/kernel.h"
#include "backend/tracefs/tracefs.h"
#include "backend/tracer.h"

int backend_choose(struct error *err)
{
	int result = tracer_check_usable(err);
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
