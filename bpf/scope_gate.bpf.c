/* Keeps a thread inside its uprobe until user space has served it. See src/backend/gates.c. */
#include "bpf/gate.h"
#include "bpf/routine.h"
#include "bpf/scope_admit.h"
#include "bpf/scope_context.h"

#define MOST_TURNS (1 << 23)
#define READS_PER_TURN 8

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

int scope_gate(void *context)
{
	struct gate_arrival arrival;
	struct wait wait;

	if (!control.is_active || !scope_admits())
		return 0;
	arrival = (struct gate_arrival){
		.ticket = __sync_fetch_and_add(&gate.tickets, 1) + 1,
		.cookie = bpf_get_attach_cookie(context),
		.pid_tgid = current_pid_tgid(),
		.pc = context_pc(context),
		.first_argument = context_first_argument(context),
	};
	wait = (struct wait){ arrival.ticket, bpf_ktime_get_ns() + GATE_TIMEOUT_NS, arrival.pc };
	if (!bpf_ringbuf_output(&gate_ring, &arrival, sizeof(arrival), BPF_RB_FORCE_WAKEUP))
		bpf_loop(MOST_TURNS, take_turn, &wait, 0);
	if (!is_released(arrival.ticket))
		__sync_fetch_and_add(&gate.failures, 1);
	return 0;
}
