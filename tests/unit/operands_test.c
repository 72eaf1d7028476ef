/* Every distinct shape of operand, with its meaning worked out from the assembler's manual. */
#include <inttypes.h>

#include "fake_symbols.h"
#include "sdt/fetch.h"
#include "test.h"

/* A meaning is "TYPE sum", or "TYPE [sum]" for memory, or "!" and part of the reason. */
struct shape {
	const char *text, *meaning, *fetch;
};

static const char *meaning_of(const struct arch *arch, const struct operand *operand,
			      struct buffer *out)
{
	static const char *const anchors[] = { "", "file+", "thread+" };
	static const char *const extensions[] = { "", "u32:", "s32:" };
	bool is_memory = operand->kind == OPERAND_MEMORY;

	buffer_printf(out, "%s%d %s%s",
		      operand->is_float	   ? "f"
		      : operand->is_signed ? "s"
					   : "u",
		      operand->size * 8, is_memory ? "[" : "", anchors[operand->anchor]);
	if (operand->base != NO_REGISTER)
		buffer_printf(out, "%s+", arch->registers[operand->base].name);
	if (operand->index != NO_REGISTER)
		buffer_printf(out, "%s%s*%d+", extensions[operand->extend],
			      arch->registers[operand->index].name, 1 << operand->index_shift);
	buffer_printf(out, operand->offset < 256 ? "%" PRId64 : "%#" PRIx64, operand->offset);
	buffer_printf(out, "%s%s", is_memory ? "]" : "", operand->value_shift ? ">>8" : "");
	return buffer_text(out);
}

static void check_shape(const struct operand_file *file, const struct shape *shape)
{
	struct fetch_site site = { file->arch, .address = 0x1200, .offset = 0x200 };
	struct buffer meaning = { 0 }, fetch = { 0 };
	struct arena arena = { 0 };
	struct operand operand;

	test_context("%s %s", file->arch->name, shape->text);
	CHECK_EQ(operands_parse(file, shape->text, &operand, 1, &arena), 1);
	CHECK_STR(operand.text, shape->text);
	if (*shape->meaning == '!') {
		CHECK_EQ(operand.kind, OPERAND_UNAVAILABLE);
		CHECK_CONTAINS(operand.unavailable, shape->meaning + 1);
	} else {
		CHECK_STR(operand.unavailable, NULL);
		CHECK_STR(meaning_of(file->arch, &operand, &meaning), shape->meaning);
	}
	CHECK_STR(fetch_add_argument(&fetch, &site, &operand) ? buffer_text(&fetch) : NULL,
		  shape->fetch);
	buffer_free(&meaning);
	buffer_free(&fetch);
	arena_free(&arena);
}

#define CHECK_SHAPES(file, ...)                                 \
	do {                                                    \
		const struct shape shapes[] = { __VA_ARGS__ };  \
		const struct operand_file of = file;            \
		for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) \
			check_shape(&of, &shapes[i]);           \
	} while (0)

/* clang-format off */
TEST(x86_64)
{
	CHECK_SHAPES(fake_operand_file(&arch_x86_64),
		{ "8@%r14", "u64 r14+0", "%r14:u64" },
		{ "-4@%r9d", "s32 r9+0", "%r9:s32" },
		{ "-1@%sil", "s8 rsi+0", "%si:s8" },
		{ "1@%ah", "u8 rax+0>>8", "%ax:b8@8/16" },
		{ "-1@%dh", "s8 rdx+0>>8", NULL },
		{ "%rdi", "u64 rdi+0", "%di:u64" },
		{ "8f@%rdx", "f64 rdx+0", "%dx:x64" },
		{ "-4@$-1", "s32 -1", "\\-1:s32" },
		{ "4@$-1", "u32 -1", "\\4294967295:u32" },
		{ "1@$-56", "u8 -56", "\\200:u8" },
		{ "8@$0xf7f6f5f4f3f2f1f0", "u64 -579005069656919568", "\\17867739004052632048:u64" },
		{ "8f@$0x3ff8000000000000", "f64 0x3ff8000000000000", "\\4609434218613702656:x64" },
		{ "8@(%rsp)", "u64 [rsp+0]", "+0(%sp):u64" },
		{ "-4@+24(%rdi)", "s32 [rdi+24]", "+24(%di):s32" },
		{ "-2@-0x10(%rbp)", "s16 [rbp+-16]", "-16(%bp):s16" },
		{ "-8@16(%rdi,%rdx,8)", "s64 [rdi+rdx*8+16]", NULL },
		{ "-1@(%rsi, %rdx)", "s8 [rsi+rdx*1+0]", NULL },
		{ "-4@var(%rip)", "s32 [file+0x4120]", "+12064(%ip):s32" },
		{ "8@32+var(%rip)", "u64 [file+0x4140]", "+12096(%ip):u64" },
		{ "8@loc.0+32(%rip)", "u64 [file+0x4140]", "+12096(%ip):u64" },
		{ "-8@var-8(,%rdi,8)", "s64 [file+rdi*8+0x4118]", NULL },
		{ "8@$var", "u64 file+0x4120", NULL },
		{ "8@shared@GOTPCREL(%rip)", "u64 [file+0x3fd0]", "+11728(%ip):u64" },
		{ "8@var@GOTPCREL(%rip)", "u64 file+0x4120", NULL },
		{ "-8@%fs:16+tls@tpoff", "s64 [thread+-8]", NULL },
		{ "-8@%fs:tls@TPOFF(,%rdi,8)", "s64 [thread+rdi*8+-24]", NULL },
		{ "-4@%fs:(%rax)", "s32 [thread+rax+0]", NULL },
		{ "-8@16+tls@dtpoff(%rax)", "s64 [rax+-8]", "-8(%ax):s64" },
		{ "8f@.LC1(%rip)", "!local label", NULL },
		{ "4@gone(%rip)", "!'gone' is not in", NULL },
		{ "4@twice(%rip)", "!ambiguous", NULL },
		{ "4@tls(%rip)", "!run time", NULL },
		{ "8@%xmm0", "!vector", NULL },
		{ "16f@-24(%rsp)", "!16-byte", NULL },
		{ "3@%rax", "!3-byte", NULL },
		{ "8@%gs:8", "!not understood", NULL },
		{ "8@8(%rip)", "!not understood", NULL },
		{ "8@(%eax)", "!not understood", NULL },
		{ "8@(%rax,%rbx,3)", "!not understood", NULL },
		{ "8@var-fn(%rip)", "!not understood", NULL },
		{ "8@$99999999999999999999", "!not understood", NULL },
		{ "8@var@PLT(%rip)", "!suffix", NULL });
}

TEST(intel_syntax)
{
	CHECK_SHAPES(fake_operand_file(&arch_x86_64),
		{ "8@rsi", "u64 rsi+0", "%si:u64" },
		{ "-1@dil", "s8 rdi+0", "%di:s8" },
		{ "-4@0", "s32 0", "\\0:s32" },
		{ "-4@DWORD PTR 8[rdi]", "s32 [rdi+8]", "+8(%di):s32" },
		{ "-1@[rsp - 13]", "s8 [rsp+-13]", "-13(%sp):s8" },
		{ "-1@BYTE PTR [rsi+1+rdx*2]", "s8 [rsi+rdx*2+1]", NULL },
		{ "8@[rax + 8*rcx + 16]", "u64 [rax+rcx*8+16]", NULL },
		{ "8@QWORD PTR var[-8+rdi*8]", "u64 [file+rdi*8+0x4118]", NULL },
		{ "-4@DWORD PTR var[rip+8]", "s32 [file+0x4128]", "+12072(%ip):s32" },
		{ "-4@[rip + offset var]", "s32 [file+0x4120]", "+12064(%ip):s32" },
		{ "-4@DWORD PTR ds:4096", "s32 [0x1000]", "@0x1000:s32" },
		{ "-8@QWORD PTR fs:tls@tpoff[0+rdi*8]", "s64 [thread+rdi*8+-24]", NULL },
		{ "8@OFFSET FLAT:var", "u64 file+0x4120", NULL },
		{ "8@xmm1", "!vector", NULL },
		{ "8@[rax - rbx]", "!not understood", NULL });
}

TEST(a_bare_number_depends_on_the_syntax_of_the_file)
{
	struct operand_file file = fake_operand_file(&arch_x86_64);

	CHECK_SHAPES(file, { "-4@4096", "!Intel", NULL });
	file.syntax = SYNTAX_ATT;
	CHECK_SHAPES(file, { "-4@4096", "s32 [0x1000]", "@0x1000:s32" });
	file.syntax = SYNTAX_INTEL;
	CHECK_SHAPES(file, { "-4@4096", "s32 0x1000", "\\4096:s32" });
}

TEST(libraries_and_fixed_programs)
{
	struct operand_file file = fake_operand_file(&arch_x86_64);

	file.is_fixed = true;
	CHECK_SHAPES(file,
		{ "8@$var", "u64 0x4120", "\\16672:u64" },
		{ "1@var(%rdi)", "u8 [rdi+0x4120]", "+16672(%di):u8" });
	file.is_fixed = file.is_program = false;
	CHECK_SHAPES(file,
		{ "-8@16+tls@dtpoff(%rax)", "s64 [rax+24]", "+24(%ax):s64" },
		{ "8@fn@GOTPCREL(%rip)", "u64 file+0x1100", NULL },
		{ "8@var@GOTPCREL(%rip)", "!no GOT slot", NULL },
		{ "8@%fs:tls@tpoff", "!no fixed place", NULL });
}

TEST(i386)
{
	CHECK_SHAPES(fake_operand_file(&arch_i386),
		{ "1@%eax", "u8 eax+0", "%ax:u8" },
		{ "2@%cx", "u16 ecx+0", "%cx:u16" },
		{ "%esi", "u32 esi+0", "%si:u32" },
		{ "-8@8(%esp)", "s64 [esp+8]", "+8(%sp):s64" },
		{ "-4@var+12", "s32 [file+0x412c]", "+12076(%ip):s32" },
		{ "-4@40+var@GOTOFF(%ebp)", "s32 [ebp+0x148]", "+328(%bp):s32" },
		{ "4@-4+var@GOTOFF(%eax,%edx,4)", "u32 [eax+edx*4+0x11c]", NULL },
		{ "4@shared@GOT(%ebx)", "u32 [file+0x3fd0]", "+11728(%ip):u32" },
		{ "-4@%gs:tls@ntpoff+8", "s32 [thread+-16]", NULL },
		{ "-8@%edi", "!pair", NULL },
		{ "4@%r8d", "!not understood", NULL });
}

TEST(aarch64)
{
	CHECK_SHAPES(fake_operand_file(&arch_aarch64),
		{ "-8@x30", "s64 x30+0", "%x30:s64" },
		{ "4@w3", "u32 x3+0", "%x3:u32" },
		{ "8@xzr", "u64 0", "\\0:u64" },
		{ "-4@-7", "s32 -7", "\\-7:s32" },
		{ "8@[x1]", "u64 [x1+0]", "+0(%x1):u64" },
		{ "8@[x19, 200]", "u64 [x19+200]", "+200(%x19):u64" },
		{ "8@[x1,56]", "u64 [x1+56]", "+56(%x1):u64" },
		{ "8@[x0, #8]", "u64 [x0+8]", "+8(%x0):u64" },
		{ "-4@[sp, -144]", "s32 [sp+-144]", "-144(%sp):s32" },
		{ "-8@[x0, x3]", "s64 [x0+x3*1+0]", NULL },
		{ "-8@[x2, x0, lsl 3]", "s64 [x2+x0*8+0]", NULL },
		{ "-4@[x0, w1, sxtw 2]", "s32 [x0+s32:x1*4+0]", NULL },
		{ "1@[x0, w1, uxtw]", "u8 [x0+u32:x1*1+0]", NULL },
		{ "-4@[x2, #:lo12:var+8]", "s32 [x2+0x128]", "+296(%x2):s32" },
		{ "8@[x2, #:got_lo12:shared]", "u64 [file+0x3fd0]", "+11728(%pc):u64" },
		{ "4@[x2, #:tprel_lo12_nc:tls]", "u32 [x2+40]", "+40(%x2):u32" },
		{ "8@var", "u64 file+0x4120", NULL },
		{ "8f@1.5e+0", "f64 0x3ff8000000000000", "\\4609434218613702656:x64" },
		{ "4f@2.5e-1", "f32 0x3e800000", "\\1048576000:x32" },
		{ "8@[x2, #:lo12:.LANCHOR2]", "!local label", NULL },
		{ "8f@v0", "!vector", NULL },
		{ "8@x31", "!not understood", NULL },
		{ "8@[x0, 8]!", "!not understood", NULL });
}

TEST(other_architectures)
{
	CHECK_SHAPES(fake_operand_file(&arch_arm),
		{ "-4@r4", "s32 r4+0", "%r4:s32" },
		{ "4@ip", "u32 ip+0", "%ip:u32" },
		{ "4@r11", "u32 fp+0", "%fp:u32" },
		{ "1@#0", "u8 0", "\\0:u8" },
		{ "4@[r4]", "u32 [r4+0]", "+0(%r4):u32" },
		{ "4@[r4, #-32]", "u32 [r4+-32]", "-32(%r4):u32" },
		{ "4@[r4, r1, lsl #2]", "u32 [r4+r1*4+0]", NULL },
		{ "-8@r8", "!pair", NULL });
	CHECK_SHAPES(fake_operand_file(&arch_riscv64),
		{ "-8@s1", "s64 s1+0", "%s1:s64" },
		{ "8@fp", "u64 s0+0", "%s0:u64" },
		{ "8@zero", "u64 0", "\\0:u64" },
		{ "1@5", "u8 5", "\\5:u8" },
		{ "8@-80(s0)", "u64 [s0+-80]", "-80(%s0):u64" },
		{ "4@%lo(var)(a5)", "u32 [file+0x4120]", "@+0x3120:u32" });
	CHECK_SHAPES(fake_operand_file(&arch_ppc64),
		{ "8@21", "u64 r21+0", "%r21:u64" },
		{ "8@%r21", "u64 r21+0", "%r21:u64" },
		{ "8@0", "u64 r0+0", "%r0:u64" },
		{ "-4@i-1", "s32 -1", "\\-1:s32" },
		{ "-4@12(9)", "s32 [r9+12]", "+12(%r9):s32" },
		{ "8@9,10", "u64 [r9+r10*1+0]", NULL },
		{ "8@0,10", "u64 [r10*1+0]", "+0(%r10):u64" },
		{ "8@32", "!not understood", NULL });
	CHECK_SHAPES(fake_operand_file(&arch_s390x),
		{ "8@%r6", "u64 r6+0", "%r6:u64" },
		{ "-4@0", "s32 0", "\\0:s32" },
		{ "-4@216(%r15)", "s32 [r15+216]", "+216(%r15):s32" },
		{ "8@8(%r1,%r2)", "u64 [r2+r1*1+8]", NULL },
		{ "8f@%f0", "!floating-point", NULL });
	CHECK_SHAPES(fake_operand_file(&arch_unknown), { "8@$4", "!architecture", NULL });
}
/* clang-format on */

TEST(arguments_keep_their_positions)
{
	static const char *const rows[][2] = {
		{ "", "" },
		{ ":", "" },
		{ "%rdi %rsi", "%rdi|%rsi|" },
		{ "8@%rdi %rsi  -4@$1 ", "8@%rdi|%rsi|-4@$1|" },
		{ "8@[x19, 200] -4@[sp, 8] 1@0", "8@[x19, 200]|-4@[sp, 8]|1@0|" },
		{ "-4@DWORD PTR 8[rdi] -1@[rsp - 13] 8@rsi",
		  "-4@DWORD PTR 8[rdi]|-1@[rsp - 13]|8@rsi|" },
		{ "8@[broken 8f@x@GOTPCREL(%rip) 4@%eax", "8@[broken|8f@x@GOTPCREL(%rip)|4@%eax|" },
	};
	struct operand_file file = fake_operand_file(&arch_x86_64);

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct buffer joined = { 0 };
		struct arena arena = { 0 };
		struct operand operands[4];
		size_t count = operands_parse(&file, rows[i][0], operands, 4, &arena);

		for (size_t j = 0; j < count; j++)
			buffer_printf(&joined, "%s|", operands[j].text);
		CHECK_STR(buffer_text(&joined), rows[i][1]);
		buffer_free(&joined);
		arena_free(&arena);
	}
}
