#include <errno.h>
#include <inttypes.h>

#include "target/libraries.h"
#include "target/probe_spec.h"
#include "test.h"

TEST(every_spelling)
{
	static const char *const kinds[] = { "usdt", "entry", "return" };
	/* The text; then kind, file, provider, name, address, offset and argument count. */
	static const char *const rows[][2] = {
		{ "app:put", "usdt|-|app|put|0|0|0" },
		{ "u:put", "usdt|-|u|put|0|0|0" },
		{ "./a b:app:p*", "usdt|./a b|app|p*|0|0|0" },
		{ "/x:y/a:1:app:put", "usdt|/x:y/a:1|app|put|0|0|0" },
		{ "./a (1)/b:app:put (key:str, n)", "usdt|./a (1)/b|app|put|0|0|2" },
		{ "./app:put", "usdt|./app|*|put|0|0|0" },
		{ "usdt:libc:libc:setjmp", "usdt|libc|libc|setjmp|0|0|0" },
		{ "usdt:/x:y/app:put", "usdt|/x:y/app|*|put|0|0|0" },
		{ "usdt:./app::put", "usdt|./app|*|put|0|0|0" },
		{ "usdt:\"/a:b\":put", "usdt|/a:b|*|put|0|0|0" },
		{ "usdt::app:put", "usdt|-|app|put|0|0|0" },
		{ "usdt:*:put", "usdt|-|*|put|0|0|0" },
		{ "U:*:app:put()", "usdt|-|app|put|0|0|0" },
		{ "uprobe:libc:malloc(size)", "entry|libc|-|malloc|0|0|1" },
		{ "u:./a:f+0x10", "entry|./a|-|f|0|10|0" },
		{ "u:./a:f+16", "entry|./a|-|f|0|10|0" },
		{ "uprobe:/x:y/a:0x401000", "entry|/x:y/a|-|-|401000|0|0" },
		{ "uprobe:a:ns::T::operator+", "entry|a|-|ns::T::operator+|0|0|0" },
		{ "uprobe:a:cpp:ns::f", "entry|a|-|ns::f|0|0|0" },
		{ "uprobe:./go:net/http.Get", "entry|./go|-|net/http.Get|0|0|0" },
		{ "uprobe:./go:main.(*T).Run", "entry|./go|-|main.(*T).Run|0|0|0" },
		{ "ur:a:\"f(int, char)\"(x)", "return|a|-|f(int, char)|0|0|1" },
		{ "uretprobe:*:f", "return|-|-|f|0|0|0" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct arena arena = { 0 };
		struct probe_spec spec;
		struct error err;

		test_context("%s", rows[i][0]);
		CHECK_MSG(!probe_spec_parse(rows[i][0], &spec, &arena, &err), "%s", err.message);
		CHECK_STR(arena_printf(&arena, "%s|%s|%s|%s|%" PRIx64 "|%" PRIx64 "|%zu",
				       kinds[spec.kind], spec.file ?: "-", spec.provider ?: "-",
				       spec.name ?: "-", spec.address, spec.offset,
				       spec.arguments.count),
			  rows[i][1]);
		arena_free(&arena);
	}
}

TEST(bad_text_is_refused)
{
	static const char *const rows[][2] = {
		{ "", "PROVIDER:NAME" },
		{ "put", "PROVIDER:NAME" },
		{ "app:", "name is missing" },
		{ "usdt:\"a:b", "quote" },
		{ "uprobe:malloc", "a file and a function" },
		{ "uprobe:a:0xzz", "not a number" },
		{ "uretprobe:a:f+4", "no offset" },
		{ "a:b(x:str", "')'" },
		{ "a:b(x:string)", "'string' is not a type" },
		{ "a:b(x:buf)", "needs a length" },
		{ "a:b(x:u8[4])", "takes no length" },
		{ "a:b(x:str[0])", "no length" },
		{ "a:b(x:str[65537])", "65536" },
		{ "a:b(1x)", "not an argument name" },
		{ "a:b(,,,,,,,,,,,,)", "at most 12" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct arena arena = { 0 };
		struct probe_spec spec;
		struct error err;

		test_context("%s", rows[i][0]);
		CHECK_EQ(probe_spec_parse(rows[i][0], &spec, &arena, &err), -EINVAL);
		CHECK_CONTAINS(err.message, rows[i][1]);
		arena_free(&arena);
	}
}

TEST(names)
{
	CHECK(probe_name_matches("query-start", "query__start"));
	CHECK(probe_name_matches("query__*", "query-start"));
	CHECK(probe_name_matches("gc-[a-e]one", "gc__done"));
	CHECK(!probe_name_matches("query_start", "query__start"));

	CHECK(short_name_matches("libc", "/lib/libc.so.6"));
	CHECK(short_name_matches("libc", "/lib/libc-2.17.so"));
	CHECK(short_name_matches("libc", "/lib/ld-musl-x86_64.so.1"));
	CHECK(short_name_matches("python3", "/usr/bin/python3.11"));
	CHECK(short_name_matches("lib[mz]", "/lib/libz.so.1"));
	CHECK(!short_name_matches("libc", "/lib/libcrypt.so.1"));
	CHECK(!short_name_matches("libssl", "/lib/libssl3.so"));
}

/* The types after a list is applied to (s32, u64, u8, f32), or the error. */
static const char *types_after(const char *text, struct arena *arena)
{
	struct argument arguments[] = {
		argument_plain(0, &(struct operand){ OPERAND_VALUE, .size = 4, .is_signed = true }),
		argument_plain(1, &(struct operand){ OPERAND_VALUE, .size = 8 }),
		argument_plain(2, &(struct operand){ OPERAND_MEMORY, .size = 1 }),
		argument_plain(3, &(struct operand){ OPERAND_VALUE, .size = 4, .is_float = true }),
	};
	struct site site = { .label = "a:b", .arguments = arguments, .argument_count = 4 };
	struct argument_list list;
	struct buffer out = { 0 };
	struct error err;

	if (argument_list_parse(text, &list, arena, &err) ||
	    argument_list_apply(&list, &site, &err))
		return arena_strdup(arena, err.message);
	for (size_t i = 0; i < site.argument_count; i++) {
		buffer_printf(&out, " %s:", arguments[i].name);
		argument_add_type(&out, &site, &arguments[i]);
	}
	text = arena_strdup(arena, buffer_text(&out) + 1);
	buffer_free(&out);
	return text;
}

TEST(argument_lists)
{
	struct arena arena = { 0 };

	CHECK_STR(types_after("n, key : str[n]", &arena), "n:s32 key:str[n] arg2:u8 arg3:f32");
	CHECK_STR(types_after("_, :buf[arg2]", &arena), "arg0:s32 arg1:buf[arg2] arg2:u8 arg3:f32");
	CHECK_STR(types_after("a:u8, b:f64, c:s8, d:u32", &arena), "a:u8 b:f64 c:s8 d:u32");
	/* A wider type must not read the neighbouring bytes, nor change the value. */
	CHECK_STR(types_after("a:s64, , c:s64, d:f64", &arena), "a:s32 arg1:u64 c:u8 d:f32");
	CHECK_CONTAINS(types_after("a:f64", &arena), "use f32");
	CHECK_CONTAINS(types_after("a, a", &arena), "two arguments");
	CHECK_CONTAINS(types_after("arg1", &arena), "two arguments");
	CHECK_CONTAINS(types_after("a, b:str[n]", &arena), "no argument 'n'");
	CHECK_CONTAINS(types_after("a, b:str[b]", &arena), "no integer");
	arena_free(&arena);
}
