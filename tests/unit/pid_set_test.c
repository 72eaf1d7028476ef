#include "base/memory.h"
#include "base/pid_set.h"
#include "test.h"

TEST(members_come_back_in_order)
{
	static const pid_t pids[] = { 1, 63, 64, 65, 127, 32768, (1 << 22) - 1 };
	struct pid_set set = { 0 };
	pid_t pid = 0;

	CHECK(!pid_set_has(&set, 1) && !pid_set_next(&set, 0));
	for (size_t i = 0; i < 2 * ARRAY_SIZE(pids); i++)
		pid_set_put(&set, pids[i / 2], true);
	pid_set_put(&set, 500, true);
	pid_set_put(&set, 500, false);
	pid_set_put(&set, -1, true);
	for (size_t i = 0; i < ARRAY_SIZE(pids); i++) {
		pid = pid_set_next(&set, pid);
		CHECK_EQ(pid, pids[i]);
		CHECK(pid_set_has(&set, pid));
	}
	CHECK(!pid_set_next(&set, pid) && !pid_set_has(&set, 500) && !pid_set_has(&set, -1));
	pid_set_free(&set);
}
