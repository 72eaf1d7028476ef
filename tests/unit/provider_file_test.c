#include <errno.h>

#include "base/embedded.h"
#include "target/provider_file.h"
#include "test.h"

#define TYPICAL "tests/fuzz/seeds/provider_file/typical.d"

static const char *spelled(const struct signature *signature, struct arena *arena)
{
	const char *text = "";

	CHECK(signature);
	for (size_t i = 0; i < signature->list.count; i++) {
		const struct argument_spec *spec = &signature->list.items[i];

		text = arena_printf(arena, "%s%s:%s", text, spec->name ?: "",
				    spec->type ? spec->type->name : "");
		if (spec->length_name)
			text = arena_printf(arena, "%s[%s] ", text, spec->length_name);
		else
			text = arena_printf(arena, "%s%u ", text,
					    spec->length ?: signature->parameters[i].size);
	}
	return text;
}

static void check_typical(const char *text)
{
	static const char *const rows[][2] = {
		{ "app:none", "" },
		{ "app:plain", ":4 big:8 text:str0 name:str0 other:hex0 " },
		{ "app:sized", "key:str[n] data:buf[n] n:0 id:buf16 fixed:str0 " },
		{ "app:others", "d:f648 :f324 call:sym0 argv:hex0 raw:hex0 :4 " },
		{ "app:translated", "p:hex0 " },
		{ "app:either", "a:4 " },
	};
	const struct signature *signature = NULL;
	struct table signatures = { 0 };
	struct arena arena = { 0 };
	struct error err;

	CHECK_MSG(!provider_file_parse("a.d", text, &signatures, &arena, &err), "%s", err.message);
	CHECK_EQ(signatures.entries.count, ARRAY_SIZE(rows));
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		signature = table_get(&signatures, rows[i][0], strlen(rows[i][0]));
		CHECK_STR(spelled(signature, &arena), rows[i][1]);
	}
	CHECK_STR(spelled(signature->next, &arena), "a:4 b:4 ");
	table_free(&signatures);
	arena_free(&arena);
}

TEST(a_typical_file)
{
	check_typical(test_shell("cat " TYPICAL));
}

TEST(saved_on_windows)
{
	check_typical(
		test_shell("printf '\\357\\273\\277'; sed 's/$/\\r/' " TYPICAL " | head -c -2"));
}

TEST(errors_name_the_line)
{
	static const char *const rows[][2] = {
		{ "", "a.d:1: expected 'provider NAME" },
		{ "provider a {\nprobe b(int)\nprobe c();",
		  "a.d:3: expected ';', but found 'probe'" },
		{ "provider a {\n\nprobe b(int,);", "a.d:3: expected the type" },
		{ "provider a { probe b();", "the file ends" },
		{ "provider a { probe b(a,a,a,a,a,a,a,a,a,a,a,a,a); };", "12 arguments" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct table signatures = { 0 };
		struct arena arena = { 0 };
		struct error err;

		CHECK_EQ(provider_file_parse("a.d", rows[i][0], &signatures, &arena, &err),
			 -EBADMSG);
		CHECK_CONTAINS(err.message, rows[i][1]);
		table_free(&signatures);
		arena_free(&arena);
	}
}

TEST(embedded_files_name_every_argument)
{
	struct table signatures = { 0 };
	struct arena arena = { 0 };
	struct error err;

	for (const struct embedded_file *file = embedded_assets; file->name; file++)
		if (!strcmp(strrchr(file->name, '.') ?: "", ".d"))
			CHECK_MSG(!provider_file_parse(file->name, file->data, &signatures, &arena,
						       &err),
				  "%s", err.message);
	CHECK(signatures.entries.count > 100);
	table_for_each(entry, &signatures) {
		test_context("%s", (const char *)entry->key);
		for (const struct signature *each = entry->value; each; each = each->next)
			for (size_t i = 0; i < each->list.count; i++)
				CHECK(each->list.items[i].name &&
				      each->parameters[i].class != PARAMETER_UNKNOWN);
	}
	table_free(&signatures);
	arena_free(&arena);
}
