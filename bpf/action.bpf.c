/*
 * Builds a hit's record, an action at a time, and sends it. An action joins the record only when
 * generated code moves record_end up to field_end, so one that a `return` leaves is dropped.
 */
#include "bpf/scratch.h"

long blob_copy(uint64_t to, uint64_t from, uint64_t capacity);
void count_lost_records(uint64_t count);

static long try_to_send(uint32_t attempt __attribute__((unused)), uint64_t *offset)
{
	struct hit *hit = in_scratch(*offset);
	uint64_t size = at_most(hit->record_end - hit->record_start, CONSTANT(record_room));

	if (ring_send(in_scratch(hit->record_start), size))
		return 0;
	hit->record_end = hit->record_start;
	return 1;
}

static long note_dropped_action(uint32_t index __attribute__((unused)), uint64_t *offset)
{
	struct hit *hit = in_scratch(*offset);
	struct map_action *action = in_scratch(hit->last_map_action);

	if (!hit->last_map_action)
		return 1;
	count_in_state(action->dropped_word);
	hit->last_map_action = action->earlier;
	return 0;
}

VERIFIED_ONCE(1) long record_send(uint64_t offset)
{
	volatile struct hit *hit = in_scratch(offset);

	if (hit->record_end == hit->record_start)
		return 0;
	bpf_loop(hit->waits_for_ring ? MOST_ITERATIONS : 1, try_to_send, &offset, 0);
	if (hit->record_end != hit->record_start) {
		count_lost_records(hit->events ? hit->events : 1);
		bpf_loop(MOST_ITERATIONS, note_dropped_action, &offset, 0);
		hit->waits_for_ring = 0;
	}
	hit->record_end = hit->record_start;
	hit->last_map_action = 0;
	hit->events = 0;
	return 0;
}

/* `size` is the most that the action can take; `position` is its handler's among the tap's. */
VERIFIED_ONCE(4)
long action_begin(uint64_t offset, uint64_t action, uint64_t position, uint64_t size)
{
	struct hit *hit = in_scratch(offset);

	if (hit->record_end + size > offset)
		record_send(offset);
	*(struct action_header *)in_scratch(hit->record_end) =
		(struct action_header){ action, hit->first_binding + position, 0 };
	hit->field_end = hit->record_end + sizeof(struct action_header);
	hit->field_bit = 1;
	hit->faults_before_field = hit->faults;
	return 0;
}

static __always_inline long end_field(struct hit *hit, uint64_t size)
{
	if (hit->faults != hit->faults_before_field) {
		((struct action_header *)in_scratch(hit->record_end))->unreadable |= hit->field_bit;
		hit->faults_before_field = hit->faults;
	}
	hit->field_bit <<= 1;
	hit->field_end += size;
	return 0;
}

VERIFIED_ONCE(2) long action_add_scalar(uint64_t offset, uint64_t value)
{
	struct hit *hit = in_scratch(offset);

	*(uint64_t *)in_scratch(hit->field_end) = value;
	return end_field(hit, sizeof(value));
}

VERIFIED_ONCE(3) long action_add_bytes(uint64_t offset, uint64_t place, uint64_t size)
{
	struct hit *hit = in_scratch(offset);

	bpf_probe_read_kernel(in_scratch(hit->field_end), movable(size),
			      in_scratch(offset + place));
	return end_field(hit, size);
}

/* For a blob that was made at field_end. */
VERIFIED_ONCE(1) long action_keep_blob(uint64_t offset)
{
	struct hit *hit = in_scratch(offset);
	const struct blob *blob = in_scratch(hit->field_end);

	return end_field(hit, sizeof(*blob) + ((blob->length + 7) & -8));
}

VERIFIED_ONCE(3) long action_add_blob(uint64_t offset, uint64_t place, uint64_t capacity)
{
	blob_copy(((struct hit *)in_scratch(offset))->field_end, offset + place, capacity);
	return action_keep_blob(offset);
}

/* A map without an epoch has word 0 for it, whose value nobody looks at. */
VERIFIED_ONCE(4)
long action_add_map(uint64_t offset, uint64_t epoch_word, uint64_t raise, uint64_t dropped_word)
{
	struct hit *hit = in_scratch(offset);

	*(struct map_action *)in_scratch(hit->field_end) = (struct map_action){
		.epoch = __sync_fetch_and_add(&state[epoch_word & CONSTANT(state_mask)], raise),
		.dropped_word = dropped_word,
		.earlier = hit->last_map_action,
	};
	hit->last_map_action = hit->field_end;
	return end_field(hit, sizeof(struct map_action));
}
