/* See relay.h. */
#include "bpf/relay.h"
#include "bpf/routine.h"
#include "bpf/scope_context.h"

extern struct bpf_map relay_notes;

/* Returns whether this is a hit. */
VERIFIED_ONCE(2) int relay_note(uint64_t sp, uint64_t cookie)
{
	uint32_t role = cookie >> RELAY_ROLE_SHIFT & RELAY_ROLE_MASK, action = role & RELAY_ACTION;
	struct relay_key key = { sp - role / RELAY_POPPED_4 * 4, bpf_get_current_pid_tgid() >> 32,
				 (uint32_t)cookie >> RELAY_NUMBER_SHIFT };
	uint64_t yes = true, *is_in_flight = bpf_map_lookup_elem(&relay_notes, &key);

	if (action == RELAY_START || action == RELAY_RESTART) {
		if (action == RELAY_START && is_in_flight && *is_in_flight)
			__sync_fetch_and_add(&control.stray_relays, 1);
		bpf_map_update_elem(&relay_notes, &key, &yes, BPF_ANY);
		return false;
	}
	if (!is_in_flight)
		return action == RELAY_CALL;
	if (action == RELAY_CANCEL || action == RELAY_CALL ||
	    (role & RELAY_ENTRY && !*is_in_flight)) {
		bpf_map_delete_elem(&relay_notes, &key);
		return false;
	}
	*is_in_flight = action == RELAY_PASS_ON;
	return action == RELAY_RETURN && !bpf_map_delete_elem(&relay_notes, &key);
}

/* Returns the cookie without its role; 0 unless this is a hit. */
uint64_t relay_admit(void *context, uint64_t cookie)
{
	uint32_t relay = (uint32_t)cookie >> RELAY_ROLE_SHIFT << RELAY_ROLE_SHIFT;

	return !relay || relay_note(context_sp(context), cookie) ? cookie - relay : 0;
}
