#include <stdbool.h>
#include <unistd.h>

#include "runtime/shell.h"
#include "test.h"

/* Each would make the file "ran" if a shell took it for code. */
static const char *const awkward[] = {
	"; touch ran",	   "$(touch ran)",	"`touch ran`",
	"'; touch ran; '", "\"; touch ran; \"", "\ntouch ran\n",
	"a[$(touch ran)]", "two  words *\\",	"$HOME ${x} )",
};

/* Returns whether the command, with `data` in place of its @, was run. */
static bool run(const char *pattern, const char *data, struct buffer *output)
{
	const char *place = strchr(pattern, '@');
	struct shell_command command = { 0 };
	struct buffer errors = { 0 };
	struct error err;
	bool is_accepted;

	test_context("%s with '%s'", pattern, data);
	CHECK(!chdir(test_path("")));
	output->length = 0;
	shell_add_code(&command, pattern, place - pattern);
	is_accepted = !shell_add_data(&command, data, strlen(data), &err);
	shell_add_code(&command, place + 1, strlen(place + 1));
	is_accepted = is_accepted && !shell_run(&command, output, &errors, &err);
	CHECK(access("ran", F_OK));
	shell_command_free(&command);
	buffer_free(&errors);
	return is_accepted;
}

TEST(data_stays_one_word_in_any_quoting)
{
	static const char *const patterns[] = {
		"printf %s '<'@'>'",
		"printf %s '<@>'",
		"printf %s \"<@>\"",
		"printf %s \"$(printf %s \\<@\\>)\"",
		"printf %s \"$(printf %s '<@>')\"",
		"printf %s \"`printf %s '<@>'`\"",
		": \"it's\" \\' '\"' ${x} $((1)); (printf %s \"<@>\")",
		"true 2>&1 && x=@; printf %s \"<$x>\"",
		": 'sh' \"let me eval\" . at; printf %s '<@>' | awk 1 | head -c -1",
	};
	struct buffer output = { 0 }, expected = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(awkward); j++) {
			expected.length = 0;
			buffer_printf(&expected, "<%s>", awkward[j]);
			CHECK(run(patterns[i], awkward[j], &output));
			CHECK_STR(buffer_text(&output), buffer_text(&expected));
		}
	}
	buffer_free(&output);
	buffer_free(&expected);
}

TEST(only_plain_words_go_where_they_are_parsed_again)
{
	static const char *const patterns[] = {
		"eval echo @",
		"eval 2>&1 'echo @'",
		"sh -c 'echo @'",
		"/bin/sh -ec \"echo @\"",
		"echo $((@))",
		"echo ${x:-@}",
		"cat <<'E'\n@\nE",
		"echo echo @ | sh",
		"echo echo @|/bin/sh -s",
		"echo echo @ | env A=1 bash",
		"x=@; eval echo $x",
		"trap 'eval echo $x' EXIT; x=@",
		"echo echo @ >f; sh f",
		"echo echo @ >f; . ./f",
		"s=sh; echo echo @ | $s",
		"echo echo @ | 'sh'",
		"echo @ | xargs -I{} sh -c 'echo {}'",
		"awk 'BEGIN { print @ }'",
		"x=@; echo $((x))",
		"sh 2>&1 -c 'echo @'",
	};
	struct buffer output = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(awkward); j++)
			CHECK(!run(patterns[i], awkward[j], &output));
		CHECK(run(patterns[i], "42", &output));
		CHECK_STR(buffer_text(&output), "42\n");
	}
	buffer_free(&output);
}
