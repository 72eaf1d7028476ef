/* Folded stacks: "outer;inner weight", the input of most flame graph tools. */
#include "output/format.h"
#include "output/profile.h"

static void add_names(struct buffer *out, const char *names)
{
	static const char special[] = { ';', PATH_SEPARATOR, '\0' };

	for (;; names++) {
		size_t length = strcspn(names, special);

		buffer_add(out, names, length);
		names += length;
		if (!*names)
			return;
		buffer_add_text(out, *names == PATH_SEPARATOR ? ";" : "\\x3b");
	}
}

static void folded_aggregate(struct output *output, const struct aggregate *aggregate)
{
	struct profile profile = { 0 };

	profile_build(&profile, aggregate);
	vec_for_each(path, &profile.paths) {
		add_names(output->out, path->names);
		buffer_add_byte(output->out, ' ');
		buffer_add_unsigned(output->out, path->weight);
		buffer_add_byte(output->out, '\n');
		output_commit(output);
	}
	profile_free(&profile);
}

const struct output_format folded_format = {
	.name = "folded",
	.input = FORMAT_TAKES_STACK_COUNTS,
	.aggregate = folded_aggregate,
};
