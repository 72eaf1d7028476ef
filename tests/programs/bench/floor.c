/*
 * floor FILE OFFSET SEMAPHORE COMMAND...: runs COMMAND with an empty BPF program on one site, which
 * is the least that any kernel tracer can cost. It uses a multi link where the kernel has them.
 */
#include <err.h>
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Older headers have neither the attach type nor its part of union bpf_attr. */
#define ATTACH_UPROBE_MULTI 48

struct multi_link_request {
	uint32_t program, target, attach_type, flags;
	uint64_t path, offsets, semaphores, cookies;
	uint32_t count, multi_flags, pid, unused;
};

static int load_empty_program(uint32_t attach_type)
{
	static const struct bpf_insn return_zero[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0 },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	static union bpf_attr request;

	request.prog_type = BPF_PROG_TYPE_KPROBE;
	request.expected_attach_type = attach_type;
	request.insns = (uintptr_t)return_zero;
	request.insn_cnt = 2;
	request.license = (uintptr_t) "GPL";
	return syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof(request));
}

static int attach_multi(const char *path, uint64_t offset, uint64_t semaphore)
{
	struct multi_link_request request = {
		.program = load_empty_program(ATTACH_UPROBE_MULTI),
		.attach_type = ATTACH_UPROBE_MULTI,
		.path = (uintptr_t)path,
		.offsets = (uintptr_t)&offset,
		.semaphores = (uintptr_t)&semaphore,
		.count = 1,
	};

	return syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request));
}

static int attach_perf(const char *path, uint64_t offset, uint64_t semaphore)
{
	FILE *type = fopen("/sys/bus/event_source/devices/uprobe/type", "r");
	struct perf_event_attr event = {
		.size = sizeof(event),
		.config = semaphore << 32,
		.uprobe_path = (uintptr_t)path,
		.probe_offset = offset,
	};
	int fd;

	if (!type || fscanf(type, "%u", &event.type) != 1)
		return -1;
	fd = syscall(SYS_perf_event_open, &event, -1, 0, -1, 0);
	return fd < 0 ? fd : ioctl(fd, PERF_EVENT_IOC_SET_BPF, load_empty_program(0));
}

int main(int argc, char **argv)
{
	uint64_t offset, semaphore;
	int status;

	if (argc < 5)
		errx(2, "usage: floor FILE OFFSET SEMAPHORE COMMAND...");
	offset = strtoull(argv[2], NULL, 0);
	semaphore = strtoull(argv[3], NULL, 0);
	if (attach_multi(argv[1], offset, semaphore) < 0 &&
	    attach_perf(argv[1], offset, semaphore) < 0)
		err(1, "cannot attach to %s", argv[1]);
	if (fork() == 0) {
		execv(argv[4], argv + 4);
		err(127, "%s", argv[4]);
	}
	return wait(&status) < 0 || status != 0;
}
