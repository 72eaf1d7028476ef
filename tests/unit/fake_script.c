#include "fake_script.h"

#define NUMBER(text, bytes, sign)              \
	.name = (text), .length_argument = -1, \
	.operand = { .kind = OPERAND_VALUE, .size = (bytes), .is_signed = (sign) }

static const struct argument arguments[] = {
	{ NUMBER("small", 1, true) },
	{ NUMBER("count", 4, true) },
	{ NUMBER("size", 4, false) },
	{ NUMBER("big", 8, false) },
	{ .name = "ratio",
	  .length_argument = -1,
	  .operand = { .kind = OPERAND_VALUE, .size = 8, .is_float = true } },
	{ NUMBER("name", 8, false), .format = FORMAT_STRING },
	{ .name = "key",
	  .format = FORMAT_STRING,
	  .length_argument = 2,
	  .operand = { .kind = OPERAND_VALUE, .size = 8 } },
	{ .name = "gone", .length_argument = -1, .operand = { .unavailable = "optimized out" } },
	{ NUMBER("where", 8, false), .format = FORMAT_SYMBOL },
	{ NUMBER("point", 8, false), .c_type = "const struct point *" },
};

struct site *fake_site(struct fake_script *fake)
{
	struct site *site = arena_new(&fake->arena, struct site);

	*site = (struct site){
		.provider = "app",
		.name = "put",
		.label = "app:put",
		.arguments = arena_copy(&fake->arena, arguments, sizeof(arguments)),
		.argument_count = ARRAY_SIZE(arguments),
		.retval = arguments[3],
		.c_definitions = "struct point { char tag; long x, y; struct point *next; };",
	};
	return site;
}

int fake_compile(struct fake_script *fake, const char *text, size_t length)
{
	const struct script_probe *probes;
	size_t count;
	int result;

	fake->script = script_new(&fake->options);
	result = script_parse(fake->script, "test.bt", text, length, &fake->err);
	if (result)
		return result;
	probes = script_probes(fake->script, &count);
	for (size_t i = 0; i < count; i++) {
		struct site *site = fake_site(fake);

		if (strstr(probes[i].text, "uretprobe:")) {
			site->kind = SITE_RETURN;
			site->argument_count = 0;
		}
		if (!strstr(probes[i].text, "absent"))
			script_bind(fake->script, probes[i].clause, site);
	}
	return script_check(fake->script, &fake->err);
}

void fake_free(struct fake_script *fake)
{
	script_free(fake->script);
	arena_free(&fake->arena);
	fake->script = NULL;
}

const struct node *fake_printed(const struct fake_script *fake)
{
	const struct node *body = fake->script->handlers.items[0]->body;

	for (size_t i = 0; i < body->child_count; i++) {
		if (body->children[i]->kind == NODE_ACTION)
			return body->children[i]->children[0];
	}
	return NULL;
}
