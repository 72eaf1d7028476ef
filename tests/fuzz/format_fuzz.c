/* A format is parsed and filled in, and then read as the command of a system() call. */
#include "runtime/printf.h"
#include "runtime/shell.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct type int64 = { .kind = TYPE_INTEGER, .size = 8, .is_signed = true };
	const int64_t number = INT64_MIN + (int64_t)size;
	struct shell_command command = { 0 };
	struct printer printer = { 0 };
	struct buffer out = { 0 };
	const struct format *format;
	struct error err;

	if (!format_parse((const char *)data, size, &command.arena, &format, &err)) {
		for (size_t i = 0; i < format->argument_count && i < MAX_ACTION_FIELDS; i++) {
			const struct conversion *conversion = &format->conversions[i];

			if (!format_check_argument(format, i, &int64, &err))
				printf_convert(&printer, conversion,
					       (struct datum){ &int64, &number, false }, true,
					       &out);
			shell_add_code(&command, conversion->text, conversion->text_length);
			shell_add_data(&command, "a b", 3, &err);
		}
	}
	shell_command_free(&command);
	printer_free(&printer);
	buffer_free(&out);
	return 0;
}
