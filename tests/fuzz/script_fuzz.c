/* Any text is refused with a message, or becomes a tree that the code generator can take. */
#include <stdio.h>

#include "tests/unit/core_rules.h"
#include "tests/unit/fake_script.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const parameters[] = { "7", "text" };
	struct fake_script fake = { .options = { .parameters = parameters,
						 .parameter_count = ARRAY_SIZE(parameters),
						 .allows_unsafe = true,
						 .is_internal = size && data[0] == '{' } };
	const char *broken;

	if (fake_compile(&fake, (const char *)data, size))
		broken = fake.err.message[0] ? NULL : "a refusal has a message";
	else
		broken = core_broken_rule(fake.script);
	if (broken) {
		fprintf(stderr, "broken: %s\n", broken);
		abort();
	}
	fake_free(&fake);
	return 0;
}
