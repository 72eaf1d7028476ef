/* Scripts that must be refused, with the place and the reason. */
#include <sys/epoll.h>
#include <sys/stat.h>

#include "fake_script.h"
#include "test.h"

static void check_refused(const char *text, const char *message)
{
	struct fake_script fake = { 0 };

	test_context("%.200s", text);
	CHECK(fake_compile(&fake, text, strlen(text)));
	CHECK_CONTAINS(fake.err.message, message);
	fake_free(&fake);
}

TEST(messages_underline_the_source)
{
	check_refused("BEGIN {\r\n\t$é = 1;\r\n}", "test.bt:2:2: this character");
	check_refused("BEGIN {\r\n\tprint((\"é\", nsces));\r\n}",
		      "test.bt:2:14: unknown name nsces; did you mean nsecs?\n"
		      "\tprint((\"é\", nsces));\n"
		      "\t            ~~~~~");
}

TEST(syntax)
{
	static const char *const rows[][2] = {
		{ "BEGIN { print(1) print(2) }", "1:18: expected ';' or '}'" },
		{ "BEGIN {\r// note\rprint(1) }\r", "CR alone" },
		{ "BEGIN { print(1);", "expected '}', but the text ends" },
		{ "BEGIN { print(\"a); }", "1:15: this string has no closing quote" },
		{ "BEGIN { print(\"\\q\") }", "unknown escape" },
		{ "BEGIN { print('ab') }", "double quotes" },
		{ "BEGIN {} /* ", "1:10: this comment is never closed" },
		{ "BEGIN { print(18446744073709551616) }", "does not fit in 64 bits" },
		{ "BEGIN { print(1e20) }", "does not fit in 64 bits" },
		{ "BEGIN { print(09) }", "not a valid number" },
		{ "BEGIN { print($0) }", "$1, $2" },
		{ "BEGIN { pid = 1 }", "1:9: only a $variable or a @map" },
		{ "BEGIN { 1++ }", "needs a variable or a map" },
		{ "BEGIN { @m[] = 1 }", "expected a key" },
		{ "BEGIM {}", "did you mean BEGIN?" },
		{ "BEGIN {}\nk:vfs_read {}", "2:1: kprobe probes are not supported" },
		{ "interval:s:0 {}", "a count above 0" },
		{ "interval:min:1 {}", "interval:UNIT:COUNT" },
		{ "import \"x\";", "cannot find x" },
		{ "# a comment", "comments start with //" },
		{ "#ifdef A\nBEGIN {}", "1:1: this has no #endif" },
		{ "#else", "has no #if" },
		{ "#include <no/such.h>", "1:1: cannot find the header no/such.h" },
		{ "#include </dev/null>", "cannot find the header /dev/null" },
		{ "#define F(a, b) a ## b\nBEGIN { F(1, +) }", "does not make one token" },
		{ "#define F(a, b) a\nBEGIN { F(1) }", "F is defined with 2 parameters" },
		{ "config = { max_stlen = 1 }",
		  "1:12: unknown setting max_stlen; did you mean max_strlen?" },
		{ "config = { stack_mode = fancy }", "bpftrace, perf, raw or build_id" },
		{ "config = { max_strlen = 0 }", "a number from 1" },
		{ "struct a { foo_t x; }", "1:12: unknown type foo_t" },
		{ "struct a { struct a self; }", "the size of struct a is not known" },
		{ "struct a { int x; } struct a { int y; }", "defined twice" },
		{ "struct a { char x : 9; }", "a width that fits" },
		{ "struct a { char x[pid]; }", "expected a constant" },
		{ "struct a { long x[1 << 30]; }", "out of range" },
		{ "BEGIN { print((uin32)1) }", "did you mean uint32?" },
		{ "macro f($a, $a) {}", "a parameter twice" },
		{ "macro f() {} macro f() {}", "already defined" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		check_refused(rows[i][0], rows[i][1]);
}

TEST(meaning)
{
	static const char *const rows[][2] = {
		{ "BEGIN { prinft(\"a\") }", "1:9: unknown function prinft; did you mean printf?" },
		{ "BEGIN { $total = 1; print($totl) }", "did you mean $total?" },
		{ "BEGIN { { let $x = 1; } print($x) }", "$x is not defined here" },
		{ "BEGIN { $x = 1; let $x = 2 }", "already declared" },
		{ "BEGIN { $x = 1; $x = \"a\" }",
		  "1:22: $x is of type int64, but this is of type string" },
		{ "BEGIN { let $x: uint8 = 256 }", "does not fit in $x" },
		{ "BEGIN { $x = print(1) }", "gives none" },
		{ "BEGIN { $x = count() }", "1:14: count() can only be assigned to a map" },
		{ "BEGIN { @start = 1; print(@strat) }",
		  "ever assigned to @strat; did you mean @start?" },
		{ "BEGIN { @m = count(); @m = sum(1) }", "holds count() elsewhere" },
		{ "BEGIN { @m = count(); @m++ }", "holds count() elsewhere" },
		{ "BEGIN { @m = hist(1); @m = hist(1, 2) }", "other buckets" },
		{ "BEGIN { @m = hist(1); $x = @m }", "no single value" },
		{ "BEGIN { @m[1] = 1; @m[\"a\"] = 1 }", "the key of @m is of type int64" },
		{ "BEGIN { @m[1] = 1; @m = 1 }", "without a key here" },
		{ "BEGIN { @m = 1; for ($e : @m) {} }", "with a key here" },
		{ "BEGIN { @m[1] = 1; clear(@m[1]) }", "without a key" },
		{ "BEGIN { @m = lhist(1, 0, 1e6, 1) }", "at most 1000 buckets" },
		{ "BEGIN { @m = lhist(1, 0, 10, 0) }", "step" },
		{ "BEGIN { @m = lhist(1, 0, pid, 1) }", "must be a constant" },
		{ "let @m = array(1);", "expected hash(N)" },
		{ "let @m = hash(n);", "constant" },
		{ "BEGIN { print(comm * 2) }", "* cannot be applied to string and int64" },
		{ "BEGIN { print(pid ? 1 : \"a\") }", "the branches differ" },
		{ "BEGIN { print((1, 2).2) }", "has no member 2" },
		{ "BEGIN { print((a = 1, 2)) }", "name all" },
		{ "BEGIN { print((uint8[3])pid) }", "sizes differ" },
		{ "BEGIN { printf(comm) }", "string literal" },
		{ "BEGIN { printf(\"%s\", 1) }", "1:22: %s expects a string" },
		{ "BEGIN { strlen() }", "takes 1 argument, not 0" },
		{ "BEGIN { break }", "outside any" },
		{ "BEGIN { unroll(0) {} }", "from 1 to" },
		{ "BEGIN { print(curtask) }", "1:15: curtask is not supported" },
		{ "BEGIN { system(\"true\") }", "--unsafe" },
		{ "BEGIN { __emit(0) }", "unknown function" },
		{ "BEGIN { print(arg0) }", "have no arguments" },
		{ "END { print(ustack) }", "needs a traced process" },
		{ "BEGIN { fail(\"need %d\", 2) }", "1:9: need 2" },
		{ "BEGIN { print(nsecs(wall)) }", "boot, monotonic, tai or sw_tai" },
		{ "macro f() { @m++ } BEGIN { f() }", "only the maps passed" },
		{ "macro f() { $x } BEGIN { $x = 1; f() }", "only the variables passed" },
		{ "macro f($x) {} BEGIN { f(1) }", "does not fit the macro f($x)" },
		{ "a:b { print(arg10) }", "app:put has 10 arguments" },
		{ "a:b { print(arg7) }", "app:put: optimized out" },
		{ "a:b { print(retval) }", "only in a uretprobe" },
		{ "uretprobe:a:b { print(arg0) }", "keep them in a map" },
		{ "a:b { print(args.nme) }", "did you mean name?" },
		{ "a:b { print(args.point->nxt) }",
		  "struct point has no field nxt; did you mean next?" },
		{ "a:b { print(((struct task *)arg0)->pid) }", "struct task is not defined" },
		{ "a:b { print(arg0->x) }", "(struct NAME *)arg0" },
		{ "a:b { print(*(void *)arg0) }", "void has no size" },
		{ "a:b { print(ratio * 2) }", "cast with (int64)" },
		{ "a:b { @ = sum(ratio) }", "cast a float" },
		{ "a:b { print(str(arg3, -1)) }", "cannot be negative" },
		{ "a:b { print(reg(\"zz\")) }", "no register zz" },
		{ "struct s { int a[4]; } a:b { print(((struct s *)arg0)->a[4]) }",
		  "outside int32[4]" },
		{ "struct s { int a[1 << 20]; } a:b { $s = *(struct s *)arg0 }",
		  "too large to copy" },
		{ "a:absent { prinft(\"a\") }", "unknown function" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		check_refused(rows[i][0], rows[i][1]);
}

TEST(limits)
{
	/* A start, a part that is repeated 100,000 times, and the message. */
	static const char *const rows[][3] = {
		{ "BEGIN { print(", "(", "more than 1024 deep" },
		{ "BEGIN { print(", "-!", "more than 1024 deep" },
		{ "BEGIN { print(", "1 + ", "more than 1024 deep" },
		{ "BEGIN { print(", "1 ? 2 : ", "more than 1024 deep" },
		{ "BEGIN { print($t", ".0", "more than 1024 deep" },
		{ "BEGIN { print(", "sizeof(typeof(", "more than 1024 deep" },
		{ "BEGIN ", "{", "more than 1024 deep" },
		{ "BEGIN { ", "if (1) {} else ", "more than 1024 deep" },
		{ "", "struct { ", "more than 1024 deep" },
		{ "struct a { int ", "(", "more than 1024 deep" },
		{ "struct a { int ", "*", "nested too deeply" },
		{ "macro f() { f(); f() } BEGIN { f() }", "", "is f recursive?" },
		{ "BEGIN { unroll(1000) { unroll(1000) { unroll(1000) { @++ } } } }", "",
		  "too large" },
		{ "macro f(x) { x + x + x + x }"
		  "BEGIN { f(f(f(f(f(f(f(f(f(f(f(f(f(f(f(f(1)))))))))))))))) }",
		  "", "too large" },
		{ "#define F(x) x+x+x+x+x+x+x+x\nBEGIN { F(F(F(F(F(F(F(F(F(1))))))))) }", "",
		  "more than" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct buffer text = { 0 };

		buffer_add_text(&text, rows[i][0]);
		for (int j = 0; j < 100000; j++)
			buffer_add_text(&text, rows[i][1]);
		check_refused(buffer_text(&text), rows[i][2]);
		buffer_free(&text);
	}
}

TEST(imports)
{
	static const char library[] = "import \"library.bt\"; \n"
				      "#if defined(__LP64__) && __BYTE_ORDER__ == "
				      "__ORDER_LITTLE_ENDIAN__\n#define BITS 1\n#endif\n"
				      "macro size() { BITS * 64 }";
	struct fake_script fake = { 0 };
	const char *text = arena_printf(&fake.arena, "import \"%s\"; BEGIN { print(size()) }",
					test_write("library.bt", library, strlen(library)));

	CHECK_MSG(!fake_compile(&fake, text, strlen(text)), "%s", fake.err.message);
	CHECK_EQ(fake_printed(&fake)->number, 64);
	check_refused("import \"absent.bt\";", "1:8: cannot find absent.bt");
	fake_free(&fake);
}

TEST(system_headers)
{
	static const char text[] =
		"#include <time.h>\n#include <sys/stat.h>\n#include <sys/epoll.h>\n"
		"BEGIN { print(sizeof(struct stat) * 1000 + sizeof(struct epoll_event)) }";
	struct fake_script fake = { 0 };

	CHECK_MSG(!fake_compile(&fake, text, strlen(text)), "%s", fake.err.message);
	CHECK_EQ(fake_printed(&fake)->number,
		 sizeof(struct stat) * 1000 + sizeof(struct epoll_event));
	fake_free(&fake);
}

TEST(headers)
{
	struct fake_script fake = { 0 };
	static const char good[] = "#pragma once\n#include <stdint.h>\n#include \"good.h\"\n"
				   "typedef struct { uint16_t a; void (*call)(int); } item_t;\n"
				   "extern int items; int count_items(const item_t *);\n"
				   "static inline int first(item_t *item) { return item->a; }\n"
				   "enum { LAST = 7 };\n";
	static const char bad[] = "\nstruct s { std::string name; };\n";
	const char *text =
		arena_printf(&fake.arena, "#include \"%s\"\nBEGIN { print(sizeof(item_t) + LAST) }",
			     test_write("good.h", good, strlen(good)));

	CHECK_MSG(!fake_compile(&fake, text, strlen(text)), "%s", fake.err.message);
	CHECK_EQ(fake_printed(&fake)->number, 23);
	text = arena_printf(&fake.arena, "#include \"%s\"", test_write("bad.h", bad, strlen(bad)));
	check_refused(text, "test.bt:1:1: cannot use the header");
	check_refused(text, "bad.h:2:12: unknown type std");
	text = arena_printf(&fake.arena, "#include \"%s\"",
			    test_write("loop.h", "#include \"loop.h\"", 17));
	check_refused(text, "nested more than");
	fake_free(&fake);
}
