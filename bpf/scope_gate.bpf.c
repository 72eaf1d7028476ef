/* Keeps a thread inside a uprobe or a hook until user space has served it. See src/backend/gates.c.
 */
#include "bpf/gate.h"
#include "bpf/routine.h"
#include "bpf/scope_admit.h"
#include "bpf/scope_context.h"

#define MOST_TURNS (1 << 23)
#define READS_PER_TURN 8
#define EXECUTABLE 4 /* PROT_EXEC */

extern struct gate_state gate;
extern struct bpf_map gate_ring;

uint64_t current_pid_tgid(void);

struct wait {
	uint64_t ticket, deadline, address;
};

static __always_inline bool is_released(uint64_t ticket)
{
	return *(volatile uint64_t *)&gate.released[ticket % GATE_SLOTS] >= ticket ||
	       !*(volatile uint32_t *)&control.is_active;
}

/* BPF cannot sleep at will, but this helper offers the CPU to others, in any kernel. */
static long take_turn(uint32_t turn __attribute__((unused)), struct wait *wait)
{
	uint8_t byte;

	if (is_released(wait->ticket) || bpf_ktime_get_ns() > wait->deadline)
		return 1;
	for (int i = 0; i < READS_PER_TURN; i++)
		bpf_copy_from_user_task(&byte, 1, (const void *)wait->address,
					bpf_get_current_task_btf(), 0);
	return 0;
}

/* `address` is any that the thread has mapped. */
static __always_inline void hold(const void *registers, uint64_t cookie, uint64_t address)
{
	struct gate_arrival *arrival = bpf_ringbuf_reserve(&gate_ring, sizeof(*arrival), 0);
	struct wait wait = { __sync_fetch_and_add(&gate.tickets, 1) + 1,
			     bpf_ktime_get_ns() + GATE_TIMEOUT_NS, address };

	if (arrival) {
		arrival->ticket = wait.ticket;
		arrival->cookie = cookie;
		arrival->pid_tgid = current_pid_tgid();
		bpf_probe_read_kernel(arrival->registers, (CONTEXT_PC + 1) * 8, registers);
		bpf_ringbuf_submit(arrival, BPF_RB_FORCE_WAKEUP);
		bpf_loop(MOST_TURNS, take_turn, &wait, 0);
	}
	if (!is_released(wait.ticket))
		__sync_fetch_and_add(&gate.failures, 1);
}

int scope_gate(void *context)
{
	if (control.is_active && scope_admits())
		hold(context, bpf_get_attach_cookie(context), context_pc(context));
	return 0;
}

/* The security hook mmap_file(file, asked, protection, flags). Returning 0 objects to nothing. */
int scope_gate_mapping(const uint64_t *arguments)
{
	uint64_t mm, stack;

	if (!gate.hook_runs)
		gate.hook_runs = 1;
	if (!arguments[0] || !(arguments[2] & EXECUTABLE) || !control.is_active || !scope_admits())
		return 0;
	/* In the middle of exec the registers are the old program's, and only the stack is there.
	 */
	bpf_probe_read_kernel(&mm, 8, (const void *)(bpf_get_current_task() + gate.mm_offset));
	bpf_probe_read_kernel(&stack, 8, (const void *)(mm + gate.stack_offset));
	hold((const void *)bpf_task_pt_regs(bpf_get_current_task_btf()), GATE_MAPPING_COOKIE,
	     stack);
	return 0;
}
