/* Tables against libdw's reading of the same CFI, on the system's own libraries. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "stack/table.h"
#include "test.h"

struct subject {
	struct image *image;
	struct rule_set set;
	struct unwind_table table;
	GElf_Shdr text;
};

static void subject_open(struct subject *subject, const char *path)
{
	struct error err;

	test_context("%s", path);
	CHECK_MSG(!image_open_fd(open(path, O_RDONLY), path, -1, &subject->image, &err), "%s",
		  err.message);
	CHECK(section_find(subject->image->elf, ".text", &subject->text));
	rule_set_init(&subject->set);
	unwind_table_build(subject->image, &subject->set, &subject->table);
}

static void subject_close(struct subject *subject)
{
	vec_free(&subject->table.words);
	rule_set_free(&subject->set);
	image_free(subject->image);
}

/* By the layout that bpf/unwind.h describes, and not by the unwinder's own search. */
static const struct unwind_rule *rule_at(const struct subject *subject, uint64_t address)
{
	const uint32_t *words = subject->table.words.items;
	uint32_t low, high;
	uint64_t offset;

	CHECK(image_offset_of(subject->image, address, &offset));
	if (offset >> 16 >= subject->table.page_count)
		return &subject->set.rules.items[RULE_NUMBER_NONE];
	for (low = words[offset >> 16], high = words[(offset >> 16) + 1]; high - low > 1;)
		*(words[(low + high) / 2] >> 16 <= (offset & 0xffff) ? &low : &high) =
			(low + high) / 2;
	return &subject->set.rules.items[words[low] & 0xffff];
}

static const char *library(const char *compiler, const char *name)
{
	return test_shell("printf %%s \"$(%s -print-file-name=%s)\"", compiler, name);
}

static bool libdw_saves(Dwarf_Frame *frame, int number, int64_t *offset)
{
	Dwarf_Op room[3], *operations;
	size_t count;

	CHECK(!dwarf_frame_register(frame, number, room, &operations, &count));
	if (!count || count > 2 || operations[0].atom != DW_OP_call_frame_cfa ||
	    operations[count - 1].atom == DW_OP_stack_value)
		return false;
	*offset = count == 2 ? (int64_t)operations[1].number : 0;
	return true;
}

static void check_saved(Dwarf_Frame *frame, int number, uint8_t kind, int32_t offset)
{
	int64_t expected;

	CHECK_EQ(kind == SAVED_AT_CFA, libdw_saves(frame, number, &expected));
	if (kind == SAVED_AT_CFA)
		CHECK_EQ(offset, expected);
}

/* Returns whether there was a rule to compare. */
static bool check_rule(Dwarf_Frame *frame, const struct unwind_rule *rule, uint8_t machine)
{
	uint64_t base = rule->base;
	Dwarf_Op *cfa;
	size_t count;

	if (rule->kind > RULE_FROM_REGISTER)
		return false;
	if (rule->kind != RULE_FROM_REGISTER)
		base = rule->kind == RULE_FROM_SP ? unwind_sp_register(machine)
						  : unwind_kept_register(machine, rule->base);
	CHECK(!dwarf_frame_cfa(frame, &cfa, &count));
	CHECK_EQ(count, 1);
	CHECK_EQ(base, cfa->number);
	CHECK_EQ(rule->cfa_offset, cfa->number2);
	check_saved(frame, dwarf_frame_info(frame, NULL, NULL, NULL), rule->return_kind,
		    rule->return_offset);
	for (int kept = 0; kept < KEPT_COUNT; kept++)
		check_saved(frame, unwind_kept_register(machine, kept), rule->kept_kind[kept],
			    rule->kept_offset[kept]);
	return true;
}

static void check_against_libdw(const char *path)
{
	size_t rows = 0, compared = 0;
	struct subject subject;
	GElf_Shdr cfi_header;
	Dwarf_CFI *cfi;

	subject_open(&subject, path);
	cfi = dwarf_getcfi_elf(subject.image->elf);
	for (uint64_t at = subject.text.sh_addr, end;
	     at < subject.text.sh_addr + subject.text.sh_size; at = end) {
		Dwarf_Frame *frame;

		end = at + 1;
		if (dwarf_cfi_addrframe(cfi, at, &frame))
			continue;
		test_context("%s at %#lx", path, at);
		dwarf_frame_info(frame, NULL, &end, NULL);
		compared += check_rule(frame, rule_at(&subject, at), subject.image->arch->machine);
		CHECK(rule_at(&subject, at)->kind > RULE_FROM_REGISTER ||
		      rule_at(&subject, end - 1) == rule_at(&subject, at));
		rows++;
		free(frame);
	}
	CHECK_MSG(rows > 10000 && compared > rows - rows / 200, "%zu of %zu rows", compared, rows);
	CHECK(section_find(subject.image->elf, ".eh_frame", &cfi_header));
	CHECK_MSG(subject.table.words.count * 4 <= cfi_header.sh_size,
		  "the table has %zu bytes, the CFI %lu", subject.table.words.count * 4,
		  cfi_header.sh_size);
	dwarf_cfi_end(cfi);
	subject_close(&subject);
}

TEST(x86_64_rows_match_libdw)
{
	check_against_libdw(library("x86_64-linux-gnu-gcc", "libc.so.6"));
}

TEST(aarch64_rows_match_libdw)
{
	check_against_libdw(library("aarch64-linux-gnu-gcc", "libc.so.6"));
}

/* No linker describes an aarch64 PLT. Its entries leave the return address in its register. */
TEST(aarch64_plt_has_a_rule)
{
	struct subject subject;
	const struct unwind_rule *rule;
	GElf_Shdr plt;

	subject_open(&subject, library("aarch64-linux-gnu-gcc", "libm.so.6"));
	CHECK(section_find(subject.image->elf, ".plt", &plt));
	rule = rule_at(&subject, plt.sh_addr + plt.sh_size - 4);
	CHECK(rule->kind == RULE_FROM_SP && rule->cfa_offset == 0);
	CHECK(rule->return_kind == SAVED_IN_REGISTER && rule->return_offset == 30);
	subject_close(&subject);
}

/* Whether it finds the return address and the caller's frame pointer where the CFI does. */
static bool finds_same_caller(const struct unwind_rule *inferred, const struct unwind_rule *truth)
{
	if (inferred->return_kind != truth->return_kind ||
	    inferred->return_offset != truth->return_offset ||
	    (inferred->kept_kind[KEPT_FP] != SAVED_NOWHERE &&
	     inferred->kept_offset[KEPT_FP] != truth->kept_offset[KEPT_FP]))
		return false;
	if (inferred->kind == truth->kind)
		return inferred->cfa_offset == truth->cfa_offset;
	/* A frame pointer points at its saved value, whether or not the CFI makes use of it. */
	return inferred->kind == RULE_FROM_KEPT &&
	       inferred->cfa_offset == -truth->kept_offset[KEPT_FP];
}

struct tally {
	size_t calls, inferred;
};

/* Takes the CFI away from a library, and compares what is inferred at each call with it. */
static struct tally check_inference(const char *triple, const char *path,
				    bool (*is_right)(const struct unwind_rule *inferred,
						     const struct unwind_rule *truth))
{
	const char *calls = test_shell(
		"%s-objcopy -R .eh_frame -R .eh_frame_hdr -R .gnu_debuglink -R .note.gnu.build-id "
		"%s $TMPDIR/bare 2>/dev/null && %s-objdump -d -j .text --no-show-raw-insn %s | "
		"awk '$2 ~ /^(call|bl|blr)$/ { print $1 }'",
		triple, path, triple, path);
	struct subject whole, bare;
	struct tally tally = { 0 };

	subject_open(&whole, path);
	subject_open(&bare, test_path("bare"));
	for (const char *line = calls; *line; line = strchr(line, '\n') + 1) {
		uint64_t address = strtoull(line, NULL, 16);
		const struct unwind_rule *truth = rule_at(&whole, address),
					 *rule = rule_at(&bare, address);

		if (truth->return_kind != SAVED_AT_CFA)
			continue;
		tally.calls++;
		tally.inferred += rule->kind != RULE_END;
		CHECK_MSG(rule->kind == RULE_END || is_right(rule, truth), "%s: wrong at %#lx",
			  path, address);
	}
	subject_close(&whole);
	subject_close(&bare);
	return tally;
}

static void check_library(const char *triple, const char *path, size_t least_percent)
{
	struct tally tally = check_inference(triple, path, finds_same_caller);

	CHECK_MSG(tally.calls > 5000 && tally.inferred > tally.calls * least_percent / 100,
		  "%zu of %zu calls have a rule", tally.inferred, tally.calls);
}

/* Only the tables for exceptions lead to a fifth of libstdc++'s calls. */
TEST(x86_64_inference_matches_cfi)
{
	check_library("x86_64-linux-gnu", library("x86_64-linux-gnu-gcc", "libc.so.6"), 90);
	check_library("x86_64-linux-gnu", library("x86_64-linux-gnu-gcc", "libstdc++.so.6"), 60);
}

TEST(aarch64_inference_matches_cfi)
{
	check_library("aarch64-linux-gnu", library("aarch64-linux-gnu-gcc", "libc.so.6"), 90);
	check_library("aarch64-linux-gnu", library("aarch64-linux-gnu-gcc", "libstdc++.so.6"), 60);
}

#ifdef __x86_64__
/* Not libc, whose assembly code has wrong CFI. */
TEST(i386_inference_matches_cfi)
{
	check_library("x86_64-linux-gnu", "/usr/lib32/libstdc++.so.6", 60);
}
#endif

static bool is_same_rule(const struct unwind_rule *inferred, const struct unwind_rule *truth)
{
	return inferred->kind == truth->kind && finds_same_caller(inferred, truth);
}

TEST(misleading_code_gets_no_wrong_rule)
{
	struct tally tally;

	test_shell("x86_64-linux-gnu-gcc -shared -nostdlib -o $TMPDIR/whole "
		   "tests/programs/stack/misleading.S");
	tally = check_inference("x86_64-linux-gnu", test_path("whole"), is_same_rule);
	CHECK(tally.calls == 8 && tally.inferred >= 3);
}
