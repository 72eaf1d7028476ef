/* Random structs must be laid out as the C compiler lays them out, for each machine. */
#include "fake_script.h"
#include "test.h"

#define STRUCT_COUNT 150

struct generator {
	uint64_t random;
	struct buffer text;
	unsigned int fields;
};

static unsigned int pick(struct generator *generator, unsigned int count)
{
	return test_random(&generator->random) % count;
}

static void add_field(struct generator *generator, unsigned int earlier_structs, bool may_nest)
{
	static const struct {
		const char *name;
		unsigned int bits; /* the most for a bit-field; 0 if it cannot be one */
	} types[] = { { "char", 8 },	   { "unsigned short", 16 },
		      { "int", 32 },	   { "unsigned long", 32 },
		      { "long long", 56 }, { "void *", 0 },
		      { "double", 0 },	   { "float", 0 } };
	unsigned int type = pick(generator, ARRAY_SIZE(types)), form = pick(generator, 12);
	unsigned int number = generator->fields++, bits = types[type].bits;
	struct buffer *text = &generator->text;

	if (form < 5 && bits) {
		buffer_printf(text, "%s f%u : %u; ", types[type].name, number,
			      1 + pick(generator, bits));
	} else if (form == 5 && bits) {
		buffer_printf(text, "%s : %u; ", types[type].name, pick(generator, 3) * 4);
	} else if (form == 6) {
		buffer_printf(text, "%s f%u[%u][2]; ", types[type].name, number,
			      1 + pick(generator, 3));
	} else if (form == 7 && earlier_structs) {
		buffer_printf(text, "struct s%u f%u; ", pick(generator, earlier_structs), number);
	} else if (form == 8 && may_nest) {
		buffer_printf(text, "%s { char f%u; ", pick(generator, 2) ? "union" : "struct",
			      number);
		for (int i = 0; i < 2; i++)
			add_field(generator, earlier_structs, false);
		buffer_add_text(text, "}; ");
	} else {
		buffer_printf(text, "%s f%u%s; ", types[type].name, number,
			      form == 9 ? " __attribute__((aligned(16)))" : "");
	}
}

static void add_struct(struct generator *generator, unsigned int index)
{
	unsigned int style = pick(generator, 6);

	buffer_printf(&generator->text, "%sstruct s%u { char first; ",
		      style ? "" : "#pragma pack(push, 2)\n", index);
	for (unsigned int left = 1 + pick(generator, 7); left; left--)
		add_field(generator, index < 10 ? index : 10, true);
	buffer_printf(&generator->text, "}%s;\n%s", style == 1 ? " __attribute__((packed))" : "",
		      style ? "" : "#pragma pack(pop)\n");
}

/* Each claim is a function that the optimizer empties only if the claim holds. */
static void add_claims(struct buffer *c, const struct type *type)
{
	buffer_printf(c, "_Static_assert(sizeof(struct %s) == %u, \"size\");\n", type->name,
		      type->size);
	for (size_t i = 0; i < type->member_count; i++) {
		const struct member *member = &type->members[i];
		unsigned int bit = member->offset * 8 + member->bit_offset;

		if (!member->bit_width) {
			buffer_printf(c,
				      "_Static_assert(__builtin_offsetof(struct %s, %s) == %u, "
				      "\"offset\");\n",
				      type->name, member->name, member->offset);
			continue;
		}
		CHECK(member->bit_offset + member->bit_width <= member->type->size * 8);
		buffer_printf(c,
			      "void %s_%s(void) { union { unsigned char b[%u]; struct %s s; } u = "
			      "{ { 0 } };"
			      "u.b[%u] = %u; if (!(u.s.%s & 1)) misplaced(); }\n",
			      type->name, member->name, type->size, type->name, bit / 8,
			      1U << bit % 8, member->name);
	}
}

static void check_machine(const struct arch *arch, const char *triple)
{
	struct generator generator = { .random = 2024 };
	struct image image = { .arch = arch };
	struct fake_script fake = { 0 };
	struct site *site = fake_site(&fake);
	struct buffer c = { 0 };

	for (unsigned int i = 0; i < STRUCT_COUNT; i++)
		add_struct(&generator, i);
	buffer_printf(&c, "void misplaced(void);\n%s", buffer_text(&generator.text));
	buffer_add_text(&generator.text, "a:absent {");
	for (unsigned int i = 0; i < STRUCT_COUNT; i++)
		buffer_printf(&generator.text, "print(*(struct s%u *)arg0);", i);
	buffer_add_text(&generator.text, "}");
	CHECK_MSG(!fake_compile(&fake, generator.text.data, generator.text.length), "%s",
		  fake.err.message);
	site->image = &image;
	script_bind(fake.script, 0, site);
	CHECK_MSG(!script_check(fake.script, &fake.err), "%s", fake.err.message);

	CHECK_EQ(fake.script->actions.count, STRUCT_COUNT);
	vec_for_each(action, &fake.script->actions)
		add_claims(&c, (*action)->fields[0]);
	CHECK_MSG(!strstr(test_shell("clang -target %s -O1 -w -S -o - %s", triple,
				     test_write("claims.c", c.data, c.length)),
			  "misplaced"),
		  "a bit-field is misplaced");
	buffer_free(&c);
	buffer_free(&generator.text);
	fake_free(&fake);
}

TEST(x86_64)
{
	check_machine(&arch_x86_64, "x86_64-linux-gnu");
}

TEST(i386)
{
	check_machine(&arch_i386, "i386-linux-gnu");
}

TEST(aarch64)
{
	check_machine(&arch_aarch64, "aarch64-linux-gnu");
}

TEST(arm)
{
	check_machine(&arch_arm, "arm-linux-gnueabihf");
}
