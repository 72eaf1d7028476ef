/* sdtrace doctor: what this machine lets sdtrace do, and how to get the rest. */
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "backend/choice.h"
#include "backend/kernel.h"
#include "backend/tracefs/tracefs.h"
#include "base/memory.h"
#include "cmd/command.h"

#define LINE_WIDTH 79
#define NAME_WIDTH 25

static const struct {
	int number;
	bool comes_with_admin;
	const char *name, *purpose;
} capabilities[] = {
	{ CAP_PERFMON, true, "CAP_PERFMON", "all tracing" },
	{ CAP_BPF, true, "CAP_BPF", "the BPF backend" },
	{ CAP_SYS_ADMIN, false, "CAP_SYS_ADMIN",
	  "tracefs where it is not mounted, and probes in files that were deleted" },
	{ CAP_SYS_PTRACE, false, "CAP_SYS_PTRACE", "finding the files of other users' processes" },
	{ CAP_DAC_OVERRIDE, false, "CAP_DAC_OVERRIDE",
	  "tracefs and private files, unless uid is 0" },
	{ CAP_IPC_LOCK, false, "CAP_IPC_LOCK", "tracefs buffers larger than ulimit -l" },
	{ CAP_SETUID, false, "CAP_SETUID", "-u USER" },
	{ CAP_SETGID, false, "CAP_SETGID", "-u USER" },
};

static const struct {
	bool needs_privileges; /* to be tried */
	const char *remedy;
} features[FEATURE_COUNT] = {
	[FEATURE_MULTI_LINKS] = { true, "Linux 6.6 has them" },
	[FEATURE_PERF_UPROBES] = { false, "the kernel needs CONFIG_UPROBE_EVENTS" },
	[FEATURE_NOP10] = { false, "only recent x86-64 kernels have them" },
	[FEATURE_SEPARATE_CONTEXTS] = { true, "Linux 6.12 has them" },
	[FEATURE_BTF] = { false, "the kernel needs CONFIG_DEBUG_INFO_BTF, and /sys mounted" },
};

/* Breaks the remark at spaces, and keeps it in its column. */
static void print_row(const char *verdict, const char *name, const char *remark)
{
	int indent = printf("  %-8s%-*s", verdict, *remark ? NAME_WIDTH : 0, name), column = indent;

	while (*remark) {
		int length = (int)strcspn(remark, " \n");

		if (column > indent && column + 1 + length > LINE_WIDTH)
			column = printf("\n%*s", indent, "") - 1;
		column += printf(" %.*s", length, remark);
		remark += length + (remark[length] != '\0');
	}
	putchar('\n');
}

static void print_privileges(void)
{
	bool lacks_any = false;

	printf("\nPrivileges, as uid %u:\n", geteuid());
	for (size_t i = 0; i < ARRAY_SIZE(capabilities); i++) {
		bool is_held = kernel_grants(capabilities[i].number) ||
			       (capabilities[i].comes_with_admin && kernel_grants(CAP_SYS_ADMIN));
		char remark[128];

		snprintf(remark, sizeof(remark), "for %s", capabilities[i].purpose);
		print_row(is_held ? "yes" : "no", capabilities[i].name, remark);
		lacks_any |= !is_held;
	}
	if (lacks_any)
		puts("  Run sdtrace with sudo, or give it those that you need: see "
		     "sdtrace-doctor(1).");
}

static void print_feature(struct kernel *kernel, enum kernel_feature feature, bool can_try)
{
	const char *name = kernel_feature_name(feature);
	char remark[256];

	if (kernel_has(kernel, feature))
		return print_row("yes", name, "");
	if (features[feature].needs_privileges && !can_try)
		return print_row("unknown", name,
				 "cannot be tried until a backend that uses it works");
	snprintf(remark, sizeof(remark), "%s (%s)", kernel_feature_loss(feature),
		 features[feature].remedy);
	print_row("no", name, remark);
}

static void print_features(bool has_bpf, bool has_tracefs)
{
	struct kernel kernel = { 0 };

	puts("\nKernel features:");
	for (int feature = 0; feature < FEATURE_COUNT; feature++)
		print_feature(&kernel, feature,
			      feature == FEATURE_MULTI_LINKS ? has_bpf : has_tracefs);
	kernel_release(&kernel);
}

static int print_choice(void)
{
	struct error err;
	int backend = backend_choose(&err);

	if (backend == BACKEND_BPF)
		puts("\nsdtrace would use the bpf backend.");
	else if (backend == BACKEND_TRACEFS)
		puts("\nsdtrace would use the tracefs backend, which has no scripts, stacks, "
		     "--filter,\n--sum, --hist or --latency. See BACKENDS in sdtrace-attach(1) for "
		     "its limits.");
	else
		puts("\nsdtrace cannot trace here; list, explain and report work all the same.");
	return backend < 0 ? STATUS_FAILED : STATUS_DONE;
}

static int examine(void)
{
	struct error bpf, tracefs;
	bool has_bpf = !backend_check_bpf(&bpf), has_tracefs = !tracefs_check_usable(&tracefs);
	struct utsname system;

	uname(&system);
	printf("%s %s on %s\n", system.sysname, system.release, system.machine);
	print_privileges();
	print_features(has_bpf, has_tracefs);
	puts("\nBackends:");
	print_row(has_bpf ? "yes" : "no", "bpf", has_bpf ? "" : bpf.message);
	print_row(has_tracefs ? "yes" : "no", "tracefs", has_tracefs ? "" : tracefs.message);
	return print_choice();
}

int command_doctor(int argc, char **argv)
{
	if (argc == 1)
		return examine();
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")) {
		puts("Usage: sdtrace doctor\n\n"
		     "Shows the privileges and kernel features that sdtrace has here, the backend "
		     "that\nit would use, and the remedy for each thing that is missing.\n"
		     "See sdtrace-doctor(1).");
		return STATUS_DONE;
	}
	notice("doctor takes no '%s'; see 'sdtrace doctor --help'", argv[1]);
	return STATUS_USAGE;
}
