#include "output/profile.h"

#include "base/error.h"
#include "base/escape.h"
#include "output/render.h"

static void start_name(struct buffer *path)
{
	if (path->length)
		buffer_add_byte(path, PATH_SEPARATOR);
}

static void add_keys(struct buffer *path, const struct aggregate *aggregate,
		     const struct aggregate_row *row)
{
	for (size_t i = 0; i < aggregate->key_count; i++) {
		start_name(path);
		if (row->keys[i].kind != VALUE_STRING) {
			escape_line(path, aggregate->key_names[i]);
			buffer_add_byte(path, '=');
		}
		render_label(path, &row->keys[i]);
	}
}

static void add_frames(struct buffer *path, const struct stack *stack)
{
	if (!stack_is_complete(stack)) {
		start_name(path);
		buffer_add_text(path, INCOMPLETE_FRAME);
	}
	for (size_t i = stack->frame_count; i--;) {
		start_name(path);
		render_frame_name(path, &stack->frames[i]);
	}
}

static int compare_paths(const void *left, const void *right)
{
	return strcmp(((const struct call_path *)left)->names,
		      ((const struct call_path *)right)->names);
}

/* Stacks that differ only in where a function made its call are one path. */
static void merge_equal_paths(struct profile *profile)
{
	size_t kept = 0;

	vec_sort(&profile->paths, compare_paths);
	vec_for_each(path, &profile->paths) {
		if (kept && !compare_paths(path, &profile->paths.items[kept - 1]))
			profile->paths.items[kept - 1].weight += path->weight;
		else
			profile->paths.items[kept++] = *path;
	}
	profile->paths.count = kept;
}

void profile_build(struct profile *profile, const struct aggregate *aggregate)
{
	bool is_summed = aggregate->sum_text || aggregate->is_latency;
	struct buffer path = { 0 };
	size_t negative_rows = 0;

	for (size_t i = 0; i < aggregate->row_count; i++) {
		const struct aggregate_row *row = &aggregate->rows[i];
		uint64_t weight = is_summed ? row->sum.bits : row->count;

		if (is_summed && value_as_double(&row->sum) < 0) {
			negative_rows++;
			continue;
		}
		path.length = 0;
		add_keys(&path, aggregate, row);
		if (row->stack)
			add_frames(&path, row->stack);
		if (!path.length)
			buffer_add_text(&path, "[no stack]");
		vec_push(&profile->paths,
			 { arena_copy(&profile->arena, path.data, path.length), weight });
		profile->total += weight;
	}
	if (negative_rows)
		notice("stacks whose sum is negative cannot be drawn, and are left out: %zu; "
		       "-f pprof and -f json keep them",
		       negative_rows);
	merge_equal_paths(profile);
	buffer_free(&path);
}

void profile_free(struct profile *profile)
{
	vec_free(&profile->paths);
	arena_free(&profile->arena);
}
