/* Statements are made with no regard for types. Whatever the checker takes must be a sound tree. */
#include "core_rules.h"
#include "fake_script.h"
#include "test.h"

#define SCRIPT_COUNT 60
#define TRIES_PER_SCRIPT 40

/* In a pattern, ` stands for an expression and # for a statement. */
static const char *const leaves[] = {
	"0",	    "3",
	"-1",	    "1.5",
	"true",	    "\"ab\"",
	"$a",	    "$b",
	"$c",	    "$a",
	"$b",	    "@x",
	"@y",	    "@n",
	"$a++",	    "--@x",
	"pid",	    "comm",
	"nsecs",    "count",
	"big",	    "name",
	"key",	    "ratio",
	"where",    "point",
	"ustack",   "probe",
	"GREEN",    "*point",
	"$s->a",    "*$s",
	"$s.n",	    "$s.b",
	"()",	    "$1",
	"username", "pton(\"1.2.3.4\")",
};
static const char *const expressions[] = {
	"(` + `)",
	"(` - `)",
	"(` / `)",
	"(` << `)",
	"(` == `)",
	"(` < `)",
	"(` && `)",
	"(` ? ` : `)",
	"-(`)",
	"!`",
	"(*`)",
	"(&(`))",
	"(`)[`]",
	"(`).0",
	"(`).a",
	"(`).b",
	"(`, `)",
	"(a = `, b = `)",
	"(b = `, a = `)",
	"(uint8)`",
	"(int32)`",
	"(bool)`",
	"(float)`",
	"((struct s *)`)",
	"((uint8[])`)",
	"(typeof(`))`",
	"sizeof(`)",
	"@m[`]",
	"@k[`, `]",
	"str(`)",
	"str(`, `)",
	"buf(`)",
	"buf(`, `)",
	"strlen(`)",
	"strcat(`, `)",
	"ntop(`)",
	"ntop(`, `)",
	"macaddr(`)",
	"bswap(`)",
	"strerror(`)",
	"usym(`)",
	"len(`)",
	"twice(`)",
	"({ #; ` })",
	"has_key(@m, `)",
	"delete(@k, `)",
	"find(@m, `, $c)",
	"memcmp(`, `, 4)",
};
static const char *const statements[] = {
	"$a = `",
	"$b = `",
	"$c = `",
	"$a += `",
	"@x = `",
	"@y = `",
	"@x -= `",
	"@m[`] = `",
	"@m[`]++",
	"@k[`, `] = `",
	"@n = sum(`)",
	"@h[`] = hist(`)",
	"print(`)",
	"printf(\"%d\", `)",
	"join(`)",
	"`",
	"set($b, @y, `)",
	"while (`) { # }",
	"if (`) { # } else { # }",
	"unroll(2) { # }",
	"for ($e : @m) { $c = $e; # }",
	"for ($i : `..`) { # }",
};

#define PICK(random, list) ((list)[test_random(random) % ARRAY_SIZE(list)])

static void generate(uint64_t *random, const char *pattern, unsigned int depth, struct buffer *out)
{
	for (; *pattern; pattern++) {
		if (*pattern == '#')
			generate(random, depth < 3 ? PICK(random, statements) : "", depth + 1, out);
		else if (*pattern != '`')
			buffer_add_byte(out, *pattern);
		else if (test_random(random) % 5 < depth + 1)
			buffer_add_text(out, PICK(random, leaves));
		else
			generate(random, PICK(random, expressions), depth + 1, out);
	}
}

static bool is_taken(struct buffer *text)
{
	struct fake_script fake = { 0 };
	const char *whole = arena_printf(
		&fake.arena,
		"enum { GREEN = 1 } struct s { char n[4]; int a[4]; short b : 3; }\n"
		"macro twice(e) { e; e } macro set($v, @to, e) { $v = e; @to = $v }\n"
		"a:b { let $a; let $b; let $c; $s = (struct s *)big; @x = @x; @y = @y;\n%s}",
		buffer_text(text));
	bool is_refused;

	test_context("%s", text->data);
	is_refused = fake_compile(&fake, whole, strlen(whole));
	if (is_refused)
		CHECK_CONTAINS(fake.err.message, "test.bt:");
	else
		CHECK_STR(core_broken_rule(fake.script), NULL);
	fake_free(&fake);
	return !is_refused;
}

TEST(what_is_taken_is_sound)
{
	struct buffer text = { 0 };
	uint64_t random = 77;
	size_t taken = 0;

	for (int script = 0; script < SCRIPT_COUNT; script++) {
		text.length = 0;
		for (int i = 0; i < TRIES_PER_SCRIPT; i++) {
			size_t before = text.length;

			generate(&random, "#;\n", 0, &text);
			if (is_taken(&text))
				taken++;
			else
				text.length = before;
		}
	}
	buffer_free(&text);
	CHECK(taken > SCRIPT_COUNT * TRIES_PER_SCRIPT / 10);
}
