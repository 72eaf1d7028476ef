/* Arithmetic, comparisons and conditions. */
#include "codegen/generator.h"

int alu_operation(enum operation operation)
{
	static const int codes[] = {
		[OP_ADD] = BPF_ADD,	    [OP_SUBTRACT] = BPF_SUB, [OP_MULTIPLY] = BPF_MUL,
		[OP_DIVIDE] = BPF_DIV,	    [OP_MODULO] = BPF_MOD,   [OP_BIT_AND] = BPF_AND,
		[OP_BIT_OR] = BPF_OR,	    [OP_BIT_XOR] = BPF_XOR,  [OP_SHIFT_LEFT] = BPF_LSH,
		[OP_SHIFT_RIGHT] = BPF_RSH,
	};

	return codes[operation];
}

uint64_t gen_arithmetic_code(struct generator *g, const struct node *node)
{
	const struct type *type = node->map ? node->map->value : node->type;
	int code = alu_operation(node->operation);
	bool divides = code == BPF_DIV || code == BPF_MOD;

	return WITH_FAILURE(ARITHMETIC(code, type->size, type->is_signed),
			    divides ? gen_failure_word(g, node, FAILURE_DIVISION) : 0);
}

void gen_operands(struct generator *g, const struct node *node)
{
	const struct node *right = node->children[1];
	uint32_t left;

	gen_scalar(g, node->children[0]);
	if (right->kind == NODE_CONSTANT)
		return emit_number(&g->as, R2, right->number);
	if (gen_is_in_frame(g, right))
		return frame_load(g, R2, gen_place(g, right));
	left = frame_save(g, R0);
	gen_scalar(g, right);
	emit_move(&g->as, R2, R0);
	frame_load(g, R0, left);
	g->scope.free_place = left;
}

/* R1 is all ones for a negative R0, so that these two steps negate it, or do nothing. */
static void apply_sign(struct assembler *as)
{
	emit_alu(as, BPF_XOR, R0, R1);
	emit_alu(as, BPF_SUB, R0, R1);
}

/* BPF divides only unsigned numbers before Linux 6.6. */
static void divide_by_number(struct assembler *as, int code, bool is_signed, int64_t divisor)
{
	if (!is_signed)
		return emit_alu_number(as, code, R0, divisor);
	emit_move(as, R1, R0);
	emit_alu_number(as, BPF_ARSH, R1, 63);
	apply_sign(as);
	emit_alu_number(as, code, R0, divisor);
	apply_sign(as);
}

static void gen_arithmetic(struct generator *g, const struct node *node)
{
	const struct node *right = node->children[1];
	int code = alu_operation(node->operation);
	bool divides = code == BPF_DIV || code == BPF_MOD, is_signed = node->type->is_signed;
	struct assembler *as = &g->as;

	if (divides && right->kind == NODE_CONSTANT && (int64_t)right->number > 0) {
		gen_scalar(g, node->children[0]);
		return divide_by_number(as, code, is_signed, (int64_t)right->number);
	}
	if (!divides && right->kind == NODE_CONSTANT && code != BPF_LSH && code != BPF_RSH) {
		gen_scalar(g, node->children[0]);
		emit_alu_number(as, code, R0, (int64_t)right->number);
		return gen_extend(g, R0, node->type);
	}
	gen_operands(g, node);
	if (divides) {
		emit_move(as, R1, R0);
		emit_number(as, R3, gen_arithmetic_code(g, node));
		emit_call(as, "arithmetic");
	} else {
		if (code == BPF_LSH || code == BPF_RSH)
			emit_alu_number(as, BPF_AND, R2, 63);
		emit_alu(as, code == BPF_RSH && is_signed ? BPF_ARSH : code, R0, R2);
	}
	gen_extend(g, R0, node->type);
}

static const struct comparison {
	int if_unsigned, if_signed;
	unsigned int float_orders;
	enum operation opposite;
} comparisons[] = {
	[OP_EQUAL] = { BPF_JEQ, BPF_JEQ, FLOAT_EQUAL, OP_NOT_EQUAL },
	[OP_NOT_EQUAL] = { BPF_JNE, BPF_JNE, FLOAT_LESS | FLOAT_GREATER | FLOAT_UNORDERED,
			   OP_EQUAL },
	[OP_LESS] = { BPF_JLT, BPF_JSLT, FLOAT_LESS, OP_GREATER_EQUAL },
	[OP_LESS_EQUAL] = { BPF_JLE, BPF_JSLE, FLOAT_LESS | FLOAT_EQUAL, OP_GREATER },
	[OP_GREATER] = { BPF_JGT, BPF_JSGT, FLOAT_GREATER, OP_LESS_EQUAL },
	[OP_GREATER_EQUAL] = { BPF_JGE, BPF_JSGE, FLOAT_GREATER | FLOAT_EQUAL, OP_LESS },
};

static void jump_if_different(struct generator *g, const struct type *type, uint32_t left,
			      const struct type *right_type, uint32_t right, struct label *target)
{
	struct assembler *as = &g->as;

	if (type_is_tuple(type)) {
		for (size_t i = 0; i < type->member_count; i++) {
			const struct member *a = &type->members[i], *b = &right_type->members[i];

			jump_if_different(g, a->type, left + a->offset, b->type, right + b->offset,
					  target);
		}
	} else if (type_is_scalar(type)) {
		frame_load(g, R0, left);
		frame_load(g, R1, right);
		emit_jump_if(as, BPF_JNE, R0, R1, target);
	} else {
		frame_offset(g, R1, left);
		frame_offset(g, R2, right);
		emit_number(as, R3, type_is_blob(type) ? MAX_BLOB_CAPACITY : type->size);
		emit_call(as, type_is_blob(type) ? "blobs_differ" : "bytes_differ");
		emit_jump_if_number(as, BPF_JNE, R0, 0, target);
	}
}

static void compare_places(struct generator *g, const struct node *node, bool jump_if_equal,
			   struct label *target)
{
	const struct node *left = node->children[0], *right = node->children[1];
	uint32_t free_place = g->scope.free_place;
	uint32_t left_place = gen_place(g, left), right_place = gen_place(g, right);
	struct label different = { 0 };

	if (type_is_tuple(left->type)) {
		gen_raise_flags(g, left->type, left_place);
		gen_raise_flags(g, right->type, right_place);
	}
	gen_note_unfinished_stacks(g, node, left->type, left_place);
	gen_note_unfinished_stacks(g, node, right->type, right_place);
	jump_if_different(g, left->type, left_place, right->type, right_place,
			  jump_if_equal ? &different : target);
	if (jump_if_equal)
		emit_jump(&g->as, target);
	emit_label(&g->as, &different);
	g->scope.free_place = free_place;
}

static void compare(struct generator *g, const struct node *node, bool truth, struct label *target)
{
	const struct comparison *comparison = &comparisons[node->operation];
	const struct type *type = node->children[0]->type;
	const struct node *right = node->children[1];
	struct assembler *as = &g->as;
	int code;

	if (!type_is_scalar(type))
		return compare_places(g, node, truth == (node->operation == OP_EQUAL), target);
	if (type->kind == TYPE_FLOAT) {
		gen_operands(g, node);
		emit_move(as, R1, R0);
		emit_number(as, R3, number_form(type));
		emit_call(as, "float_compare");
		emit_alu_number(as, BPF_AND, R0, comparison->float_orders);
		return emit_jump_if_number(as, truth ? BPF_JNE : BPF_JEQ, R0, 0, target);
	}
	if (!truth)
		comparison = &comparisons[comparison->opposite];
	code = type->is_signed ? comparison->if_signed : comparison->if_unsigned;
	if (right->kind == NODE_CONSTANT) {
		gen_scalar(g, node->children[0]);
		return emit_jump_if_number(as, code, R0, (int64_t)right->number, target);
	}
	gen_operands(g, node);
	emit_jump_if(as, code, R0, R2, target);
}

static bool is_condition(const struct node *node)
{
	return (node->kind == NODE_UNARY || node->kind == NODE_BINARY) &&
	       node->operation >= OP_EQUAL && node->operation <= OP_NOT;
}

static void jump_when(struct generator *g, const struct node *condition, bool truth,
		      struct label *target);

/* With the left side in doubt, the right side can still decide, and then there is no doubt. */
static void jump_by_right_side(struct generator *g, const struct node *node, uint32_t watch,
			       struct label *is_decided, struct label *is_not)
{
	const struct node *right = node->children[1];
	struct survey survey = { 0 };
	uint32_t own_watch;

	survey_add(&survey, right);
	if (survey.has_effects) {
		struct label is_doubted = { 0 }, is_known = { 0 };

		gen_jump_if_doubted(g, watch, &is_doubted);
		emit_jump(&g->as, &is_known);
		emit_label(&g->as, &is_doubted);
		gen_pass_over(g, node);
		emit_jump(&g->as, is_not);
		emit_label(&g->as, &is_known);
	}
	own_watch = gen_can_fail(g, right) ? gen_watch_faults(g) : 0;
	jump_when(g, right, node->operation == OP_AND, is_not);
	gen_jump_if_doubted(g, own_watch, is_not);
	gen_copy(g, FRAME, HIT(faults), FRAME, watch, 8);
	emit_jump(&g->as, is_decided);
}

static void jump_by_logic(struct generator *g, const struct node *node, bool truth,
			  struct label *target)
{
	uint32_t free_place = g->scope.free_place, watch = gen_watch_test(g, node);
	bool decisive = node->operation == OP_OR;
	struct label done = { 0 }, right_side = { 0 };
	struct label *is_decided = truth == decisive ? target : &done;

	if (watch) {
		jump_when(g, node->children[0], !decisive, &right_side);
		gen_jump_if_doubted(g, watch, &right_side);
		emit_jump(&g->as, is_decided);
		emit_label(&g->as, &right_side);
		jump_by_right_side(g, node, watch, is_decided, truth == decisive ? &done : target);
	} else {
		jump_when(g, node->children[0], decisive, is_decided);
		jump_when(g, node->children[1], truth, target);
	}
	emit_label(&g->as, &done);
	g->scope.free_place = free_place;
}

static void jump_when(struct generator *g, const struct node *condition, bool truth,
		      struct label *target)
{
	if (condition->kind == NODE_CONSTANT) {
		if (!!condition->number == truth)
			emit_jump(&g->as, target);
	} else if (!is_condition(condition)) {
		gen_scalar(g, condition);
		emit_jump_if_number(&g->as, truth ? BPF_JNE : BPF_JEQ, R0, 0, target);
	} else if (condition->operation == OP_NOT) {
		jump_when(g, condition->children[0], !truth, target);
	} else if (condition->operation == OP_AND || condition->operation == OP_OR) {
		jump_by_logic(g, condition, truth, target);
	} else {
		compare(g, condition, truth, target);
	}
}

void gen_test(struct generator *g, const struct node *test, uint32_t watch, struct label *is_false,
	      struct label *is_doubted)
{
	struct label seems_false = { 0 }, holds = { 0 };

	if (!watch)
		return jump_when(g, test, false, is_false);
	jump_when(g, test, false, &seems_false);
	gen_jump_if_doubted(g, watch, is_doubted);
	emit_jump(&g->as, &holds);
	emit_label(&g->as, &seems_false);
	gen_jump_if_doubted(g, watch, is_doubted);
	emit_jump(&g->as, is_false);
	emit_label(&g->as, &holds);
}

static void gen_truth(struct generator *g, const struct node *node)
{
	struct label is_false = { 0 }, done = { 0 };

	jump_when(g, node, false, &is_false);
	emit_number(&g->as, R0, 1);
	emit_jump(&g->as, &done);
	emit_label(&g->as, &is_false);
	emit_number(&g->as, R0, 0);
	emit_label(&g->as, &done);
}

void gen_operator(struct generator *g, const struct node *node)
{
	if (is_condition(node))
		return gen_truth(g, node);
	if (node->kind == NODE_BINARY)
		return gen_arithmetic(g, node);
	gen_scalar(g, node->children[0]);
	if (node->type->kind == TYPE_FLOAT)
		emit_alu_number(&g->as, BPF_XOR, R0, (int64_t)(1ULL << (node->type->size * 8 - 1)));
	else
		emit_alu_number(&g->as, node->operation == OP_NEGATE ? BPF_MUL : BPF_XOR, R0, -1);
	gen_extend(g, R0, node->type);
}
