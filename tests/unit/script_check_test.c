/* What scripts mean: constants, types, maps and handlers. */
#include "core_rules.h"
#include "fake_script.h"
#include "script/eval.h"
#include "script/types.h"
#include "test.h"

static const char *const parameters[] = { "41", "--n=5", "hello", "-3", "--on", "--who=me" };
static const char uses_options[] =
	"END { _ = (getopt(\"n\", 0), getopt(\"on\"), getopt(\"who\", \"\")) }";

static void compile(struct fake_script *fake, const char *text)
{
	test_context("%.300s", text);
	CHECK_MSG(!fake_compile(fake, text, strlen(text)), "%s", fake->err.message);
	CHECK_STR(core_broken_rule(fake->script), NULL);
}

static const struct node *compile_expression(struct fake_script *fake, const char *expression)
{
	fake->options.parameters = parameters;
	fake->options.parameter_count = ARRAY_SIZE(parameters);
	compile(fake,
		arena_printf(
			&fake->arena,
			"#include <errno.h>\n#include <stdint.h>\n"
			"#define TWICE(x) ((x) * 2)\n#define TEN TWICE(5)\n"
			"#define GLUE(a, b) a ## b\n#define JOIN(a, b) GLUE(a, b)\n"
			"#define QUOTE(x) #x\n#define ONE 1\n#define ONE2 77\n"
			"#if defined(TEN) && TEN > 20\n#define PICK 1\n"
			"#elif NOTHING\n#define PICK 2\n#else\n#define PICK 3\n#endif\n"
			"enum color { RED, GREEN = 5, BLUE, DARK = BLUE * 2 }\n"
			"struct s { char name[8]; int a[4]; struct s *next; unsigned low : 3; }\n"
			"macro one() { 1 }\nmacro plus(a, b) { a + b }\n"
			"macro fact(n) { if comptime (n < 2) { 1 } else { n * fact(n - 1) } }\n"
			"app:put { print(%s); }\n%s",
			expression, uses_options));
	return fake_printed(fake);
}

/* The C compiler works out what the same text means. */
#define AS_IN_C(expression)                        \
	{                                          \
#expression, (int64_t)(expression) \
	}

TEST(constants)
{
	static const struct {
		const char *text;
		int64_t value;
	} rows[] = {
		AS_IN_C(1 + 2 * 3 - 8 / 2 % 3),
		AS_IN_C(-7 / 2),
		{ "GLUE(T, EN) + GLUE(0x1, 0) + GLUE(, 1) + GLUE(1, )", 28 },
		{ "GLUE(ONE, 2) * 100 + JOIN(ONE, 2)", 7712 },
		{ "TWICE(GLUE(ONE, 2)) + GLUE(1 + 2, 3 + 4)", 182 },
		{ "QUOTE(ONE + 0x1) == \"ONE + 0x1\" ? 5 : 6", 5 },
		AS_IN_C(-7 % 2),
		AS_IN_C(-8 >> 1),
		AS_IN_C(1LL << 40),
		AS_IN_C(~5 & 0xff),
		AS_IN_C(010 + 0X1f + 0b11),
		AS_IN_C((uint8_t)257),
		AS_IN_C((int8_t)255),
		AS_IN_C((uint64_t)-1 / 3),
		AS_IN_C((uint32_t)0xffffffff + (uint32_t)2),
		AS_IN_C((int64_t)-5 < (uint32_t)3),
		AS_IN_C((unsigned short)70000),
		AS_IN_C((int64_t)-2.75),
		AS_IN_C(1.5 > 1),
		AS_IN_C(0   ? 1
			: 2 ? 3
			    : 4),
		AS_IN_C(!0 + !7),
		AS_IN_C('a'),
		{ "INT32_MIN", INT32_MIN },
		{ "1 | 2 ^ 3 & 4 == 4 << 1 + 1", 3 },
		{ "1e6 + 1_000", 1001000 },
		{ "2ms + 1m", 60002000000 },
		{ "-9223372036854775808 / -1", INT64_MIN },
		{ "(int32)-5 < (uint32)3", 1 },
		{ "(uint8)200 + 100", 300 },
		{ "(uint8)1000.0", 255 },
		{ "TWICE(TWICE(TEN)) + PICK", 43 },
		{ "RED + BLUE + DARK", 18 },
		{ "ENOENT", 2 },
		{ "plus(one, plus(2, 3)) * 2", 12 },
		{ "fact(5)", 120 },
		{ "$1 + $3 + $9 + $#", 41 },
		{ "getopt(\"n\", 1) + getopt(\"on\") + getopt(\"other\", 10)", 16 },
		{ "$2 == \"hello\" && $1 == \"41\" && str($9) == \"\"", 1 },
		{ "str($2 + 1) == \"el\" \"lo\"", 1 },
		{ "strlen(str(\"hello\", 3))", 3 },
		{ "strstr(\"hello\", \"ll\") + strcontains(\"a\", \"b\")", 2 },
		{ "strncmp(\"help\", \"hello\", 3)", 0 },
		{ "\"\\x41\\101\\n\" == \"AA\\012\"", 1 },
		{ "bswap((uint16)0x1234)", 0x3412 },
		{ "sizeof(struct s) * 100 + offsetof(struct s, next)", 4024 },
		{ "sizeof(((struct s *)0)->a)", 16 },
		{ "(uint64)((struct s *)0 + 2)", 80 },
		{ "(uint64)&((struct s *)100)->a[2]", 116 },
		{ "(int32 *)16 - (int32 *)4", 3 },
		{ "(1, \"a\", 3)[1 + 1]", 3 },
		{ "is_str(comm) && is_ptr(args.point) && !is_literal(pid)", 1 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct fake_script fake = { 0 };
		const struct node *node = compile_expression(&fake, rows[i].text);

		test_context("%s", rows[i].text);
		CHECK_EQ(node->kind, NODE_CONSTANT);
		CHECK_EQ(node->number, rows[i].value);
		fake_free(&fake);
	}
}

TEST(types_of_expressions)
{
	static const char *const rows[][2] = {
		{ "arg0", "int64" },
		{ "size * size", "int64" },
		{ "big - 1", "int64" },
		{ "(uint32)arg0 + (uint8)arg0", "uint32" },
		{ "pid - count", "int64" },
		{ "-pid", "int64" },
		{ "ratio", "double" },
		{ "ratio > 0.5", "bool" },
		{ "arg5", "uint64" },
		{ "(name, args.key, where)", "(string, string, usym)" },
		{ "str(args.name, 3)", "string" },
		{ "name == 0", "bool" },
		{ "args.point->next.tag", "char" },
		{ "*(struct point *)arg0", "struct point" },
		{ "((struct s *)arg0)->name", "string" },
		{ "((struct s *)arg0)->a", "int32[4]" },
		{ "(struct s *)((struct s *)arg0)->a", "struct s *" },
		{ "*arg3", "uint64" },
		{ "(uint8[])pid", "uint8[4]" },
		{ "(typeof(pid))arg0", "uint32" },
		{ "(a = 1, b = comm)", "(a = int64, b = string)" },
		{ "(1,)", "(int64)" },
		{ "pid ? \"a\" : comm", "string" },
		{ "{ $a = (uint8)1; $a = 7; $a }", "uint8" },
		{ "{ $a = (uint8)1; $b = $a; $a = (int16)-1; $b }", "int16" },
		{ "{ $a = 0; $a = nsecs; $a }", "uint64" },
		{ "{ let $a; $b = $a; $a = comm; $b }", "string" },
		{ "{ $r = (a = 1, b = \"x\"); $r = (b = comm, a = 2); $r }",
		  "(a = int64, b = string)" },
		{ "(globmatch(name, \"a*\"), memcmp(args.point, pid, size))", "(bool, int64)" },
		{ "if (pid) { 1 } else { 2 }", "int64" },
		{ "(ntop(2, pton(\"::1\")), macaddr(arg3), strerror(2), username, strftime(\"%T\", "
		  "nsecs))",
		  "(inet, macaddr, strerror, username, timestamp)" },
		{ "(ustack, ustack(perf, 3), len(ustack(5)))", "(ustack(128), ustack(3), int64)" },
		{ "(probe, func, reg(\"sp\"), buf(arg3, 4))", "(string, string, uint64, buffer)" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct fake_script fake = { 0 };
		const struct node *node = compile_expression(&fake, rows[i][0]);

		test_context("%s", rows[i][0]);
		CHECK_STR(type_describe(node->type, &fake.arena), rows[i][1]);
		fake_free(&fake);
	}
}

TEST(types_of_maps)
{
	/* The script, and the key and value of its first map. */
	static const char *const rows[][3] = {
		{ "BEGIN { @n = @n + 1 }", NULL, "int64" },
		{ "END { print(@t[tid].1) } a:b { @t[tid] = (nsecs, comm) }", "uint32",
		  "(uint64, string)" },
		{ "BEGIN { @m[1, \"a\"] = 0 } a:b { @m[big, comm] = nsecs }", "(uint64, string)",
		  "uint64" },
		{ "BEGIN { @b = @a } END { @a = comm }", NULL, "string" },
		{ "a:b /@seen[name] == \"\"/ { @seen[name] = comm }", "string", "string" },
		{ "a:b { @s = sum(big); @s = sum(count) }", NULL, "int64" },
		{ "a:b { @p = 0; @p = args.point; @p++; print(@p->x) }", NULL, "struct point *" },
		{ "a:b { @c = (uint8)1; @c++ }", NULL, "int64" },
		{ "a:b { @c = true; @c += big }", NULL, "uint64" },
		{ "END { for ($e : @m) { print($e.0.1) } } a:b { @m[1, comm] = count() }",
		  "(int64, string)", "uint64" },
		{ "macro add(@to, k) { @to[k]++ } a:b { add(@m, comm) }", "string", "int64" },
		{ "BEGIN { if ($1) { @m[comm] = 1 } } END { clear(@m) }", "string", "int64" },
		{ "a:absent { @other[arg0] = 1; @m[pid] = str(arg1) }", "uint32", "string" },
		{ "a:b { let $v; if (find(@m, 1, $v)) { print($v.0) } @m[2] = (1, 2) }", "int64",
		  "(int64, int64)" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct fake_script fake = { 0 };
		const struct map *map;

		compile(&fake, rows[i][0]);
		map = fake.script->maps.items[0];
		CHECK_STR(map->key ? type_describe(map->key, &fake.arena) : NULL, rows[i][1]);
		CHECK_STR(type_describe(map->value, &fake.arena), rows[i][2]);
		fake_free(&fake);
	}
}

TEST(a_field_is_one_read)
{
	struct fake_script fake = { 0 };
	const struct node *load = compile_expression(&fake, "((struct s *)big)[1].a[3]");

	CHECK_EQ(load->kind, NODE_LOAD);
	CHECK_EQ(load->type->size, 4);
	CHECK_EQ(load->children[0]->children[1]->number, 40 + 8 + 12);
	CHECK_EQ(load->children[0]->children[0]->kind, NODE_ARGUMENT);
	fake_free(&fake);
}

TEST(string_capacities)
{
	static const struct {
		const char *text;
		uint32_t capacity;
	} rows[] = { { "\"abc\"", 3 },
		     { "str(arg3, 5)", 5 },
		     { "str(arg3, 5000)", 5000 },
		     { "key", 1024 } };

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct fake_script fake = { 0 };

		CHECK_EQ(compile_expression(&fake, rows[i].text)->type->size, rows[i].capacity);
		fake_free(&fake);
	}
}

TEST(probes_as_written)
{
	static const char text[] =
		"\xef\xbb\xbf#!/usr/bin/env -S sdtrace run\r\n"
		"U:/a/*/lib:p:n, // one\r\n u:$1:f+4,ur:\"a b\":\"ns::f\"/ 4 / 2 > 1 /{}\r\n"
		"enum:put(key:str[len], len) /1/ {} ./app:p:n{} "
		"u:go:net/http.(*conn).serve,u:a:f/pid==1/{}"
		"begin, i:hz:4, interval:2ms, END "
		"{}";
	static const char *const expected[] = { "usdt:/a/*/lib:p:n",
						"uprobe:41:f+4",
						"uretprobe:\"a b\":\"ns::f\"",
						"enum:put(key:str[len], len)",
						"./app:p:n",
						"uprobe:go:net/http.(*conn).serve",
						"uprobe:a:f" };
	struct fake_script fake = { .options = { .parameters = parameters, .parameter_count = 1 } };
	const struct script_probe *probes;
	struct handler **timed;
	size_t count;

	compile(&fake, text);
	probes = script_probes(fake.script, &count);
	CHECK_EQ(count, ARRAY_SIZE(expected));
	for (size_t i = 0; i < count; i++)
		CHECK_STR(probes[i].text, expected[i]);
	timed = vec_last(&fake.script->handlers) - 3;
	CHECK_EQ(timed[0]->timed->kind, PROBE_BEGIN);
	CHECK_EQ(timed[1]->timed->period_ns, 250000000);
	CHECK_EQ(timed[2]->timed->period_ns, 2000000);
	CHECK_EQ(timed[3]->timed->kind, PROBE_END);
	fake_free(&fake);
}

TEST(configuration)
{
	struct fake_script fake = { 0 };
	const struct script_config *config;

	setenv("BPFTRACE_STRLEN", "32", 1);
	compile(&fake, "config = { max_strlen = 8; STACK_MODE = perf; missing_probes = \"ignore\";"
		       "BPFTRACE_MAX_MAP_KEYS = 1e3; unstable_macro = enable }"
		       "let @few = lruhash(2); BEGIN { @many[1] = 1 }");
	config = script_config(fake.script);
	CHECK_EQ(config->max_strlen, 32);
	CHECK_EQ(config->stack_style, STACK_STYLE_PERF);
	CHECK_EQ(config->missing_probes, MISSING_PROBES_IGNORE);
	CHECK_EQ(fake.script->maps.items[fake.script->maps.count - 1]->max_entries, 1000);
	fake_free(&fake);
}

TEST(old_scoping_is_taken_with_a_warning)
{
	struct fake_script fake = { 0 };

	compile(&fake, "BEGIN { if (pid) { $x = 1 } else { $x = 2 } print($x) }");
	CHECK_CONTAINS(script_next_warning(fake.script), "test.bt:1:51: warning");
	CHECK(!script_next_warning(fake.script));
	CHECK_EQ(fake.script->handlers.items[0]->variables.count, 1);
	fake_free(&fake);
}

TEST(sites_share_handlers_and_later_ones_keep_map_types)
{
	struct fake_script fake = { 0 };
	struct site *site;

	compile(&fake, "a:absent { @m[arg1] = count() }");
	CHECK_EQ(fake.script->handlers.count, 0);
	for (int i = 0; i < 20000; i++) {
		site = fake_site(&fake);
		site->arguments[0].operand.size = 1 << i % 4;
		site->arguments[1].operand.size = i % 2 ? 8 : 4;
		site->arguments[1].operand.is_signed = false;
		script_bind(fake.script, 0, site);
	}
	CHECK_EQ(script_check(fake.script, &fake.err), 0);
	CHECK_STR(core_broken_rule(fake.script), NULL);
	CHECK_EQ(fake.script->handlers.count, 2);
	CHECK_EQ(fake.script->handlers.items[1]->sites.count, 10000);
	CHECK(fake.script->maps.count == 1 && fake.script->maps.items[0]->key->is_signed);
	fake_free(&fake);
}

static bool recorded_number(void *context, size_t index, uint64_t *bits)
{
	*bits = index == 1 ? *(uint64_t *)context : 3;
	return index != 7;
}

static bool recorded_text(void *context, size_t index, struct eval_value *value)
{
	(void)context;
	*value = (struct eval_value){ .bytes = index == 5 ? "select 1" : "abc",
				      .length = index == 5 ? 8 : 3 };
	return true;
}

TEST(recorded_events)
{
	static const struct {
		const char *text;
		int64_t value;
	} rows[] = {
		{ "count * size", -12 },
		{ "count < 0 && key == \"abc\"", 1 },
		{ "strcontains(name, \"ect\") ? strlen(name) : 0", 8 },
		{ "name[0]", 's' },
		{ "gone + __read_failed()", 1 },
		{ "7 / (size - 3)", 1 },
	};
	uint64_t count = -4;

	for (size_t i = 0; i <= ARRAY_SIZE(rows); i++) {
		struct fake_script fake = { .options.is_internal = true };
		struct eval_inputs inputs = { recorded_number, recorded_text, .context = &count };

		compile(&fake, arena_printf(&fake.arena, "a:b { __emit(0, %s) }",
					    i < ARRAY_SIZE(rows) ? rows[i].text : "1 + *big"));
		if (i < ARRAY_SIZE(rows)) {
			CHECK_EQ(eval_check(fake_printed(&fake), &fake.err), 0);
			CHECK_EQ(eval(fake_printed(&fake), &inputs).bits, rows[i].value);
		} else {
			CHECK(eval_check(fake_printed(&fake), &fake.err));
			CHECK_CONTAINS(fake.err.message, "1:21: a recording does not hold");
		}
		fake_free(&fake);
	}
}
