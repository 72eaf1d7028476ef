/* tests/programs/python/layout.c checks these against each version's headers. */
#include "stack/python_layouts.h"

#include <stddef.h>

/* clang-format off */
#define OBJECTS(header, ascii, compact) \
	.object_length = (header), .bytes_data = (header) + 16, .string_state = (header) + 16, \
	.string_kind_shift = 2, .ascii_data = (ascii), .compact_data = (compact)

static const struct python_version versions[] = {
	{ .layout = {
		.minor = 10, OBJECTS(16, 48, 72),
		.runtime_interpreters = 32, .interpreter_threads = 8,
		.thread_next = 8, .thread_id = 176, .thread_frame = 24, .thread_tracing = 44,
		.thread_cframe = 48, .cframe_previous = 8,
		.frame_previous = 24, .frame_code = 32, .frame_instruction = 96, .frame_depth = 80,
		.frame_owner = 108, .frame_size = 112,
		.code_name = 112, .code_file = 104, .code_lines = 120, .code_first_line = 40,
		.code_size = 176,
	} },
	{ .layout = {
		.minor = 11, OBJECTS(16, 48, 72),
		.runtime_interpreters = 40, .interpreter_threads = 16,
		.thread_next = 8, .thread_id = 152,
		.thread_cframe = 56, .cframe_frame = 8, .cframe_previous = 16,
		.frame_previous = 48, .frame_code = 32, .frame_instruction = 56,
		.frame_owner = 69, .frame_size = 72,
		.code_name = 120, .code_file = 112, .code_lines = 136, .code_first_line = 72,
		.code_first_traceable = 168, .code_size = 184,
		.holder_version = 128,
	} },
	{ .layout = {
		.minor = 12, OBJECTS(16, 40, 56),
		.runtime_interpreters = 40, .interpreter_threads = 72,
		.thread_next = 8, .thread_id = 136, .thread_status = 24,
		.thread_cframe = 56, .cframe_previous = 8,
		.frame_previous = 8, .frame_instruction = 56, .frame_owner = 70, .frame_size = 72,
		.code_name = 120, .code_file = 112, .code_lines = 136, .code_first_line = 68,
		.code_first_traceable = 176, .code_size = 192,
		.holder_version = 92,
	} },
	{ .layout = {
		.minor = 13, OBJECTS(16, 40, 56), .code_counter = 17000,
		.runtime_interpreters = 632, .interpreter_next = 7264, .interpreter_threads = 7344,
		.thread_next = 8, .thread_id = 152, .thread_frame = 72, .thread_status = 32,
		.frame_previous = 8, .frame_instruction = 56, .frame_owner = 70, .frame_size = 72,
		.code_name = 120, .code_file = 112, .code_lines = 136, .code_first_line = 68,
		.code_first_traceable = 184, .code_size = 200,
		.holder_version = 92,
	}, .published_thread_id = 192 },
	{ .layout = {
		.minor = 14, OBJECTS(16, 40, 56), .code_counter = 14256,
		.runtime_interpreters = 808, .interpreter_next = 7272, .interpreter_threads = 7344,
		.thread_next = 8, .thread_id = 152, .thread_frame = 72, .thread_status = 32,
		.frame_previous = 8, .frame_instruction = 56, .frame_owner = 74, .frame_size = 80,
		.code_name = 120, .code_file = 112, .code_lines = 136, .code_first_line = 68,
		.code_first_traceable = 192, .code_size = 208,
		.holder_version = 92,
	}, .published_thread_id = 216 },
	{ .is_free_threaded = true, .layout = {
		.minor = 13, OBJECTS(32, 56, 72), .code_counter = 20092,
		.runtime_interpreters = 632, .interpreter_next = 7264, .interpreter_threads = 7344,
		.thread_next = 8, .thread_id = 152, .thread_frame = 72, .thread_status = 32,
		.frame_previous = 8, .frame_instruction = 56, .frame_owner = 70, .frame_size = 72,
		.code_name = 136, .code_file = 128, .code_lines = 152, .code_first_line = 84,
		.code_first_traceable = 200, .code_size = 216,
		.holder_version = 108,
	}, .published_thread_id = 192 },
	{ .is_free_threaded = true, .layout = {
		.minor = 14, .code_counter = 20380,
		.object_length = 32, .bytes_data = 48, .string_state = 49, .ascii_data = 56,
		.compact_data = 72,
		.runtime_interpreters = 808, .interpreter_next = 7272, .interpreter_threads = 7344,
		.thread_next = 8, .thread_id = 152, .thread_frame = 72, .thread_status = 32,
		.frame_previous = 8, .frame_instruction = 56, .frame_copy = 72, .frame_owner = 78,
		.frame_size = 80,
		.code_name = 136, .code_file = 128, .code_lines = 152, .code_first_line = 84,
		.code_first_traceable = 208, .code_copies = 224, .code_size = 232,
		.holder_version = 108,
	}, .published_thread_id = 216 },
};
/* clang-format on */

const struct python_version *python_version(unsigned int minor, bool is_free_threaded)
{
	for (size_t i = 0; i < sizeof(versions) / sizeof(*versions); i++)
		if (versions[i].layout.minor == minor &&
		    versions[i].is_free_threaded == is_free_threaded)
			return &versions[i];
	return NULL;
}
