#include "script/eval.h"

#include <math.h>
#include <sys/param.h>

#include "script/types.h"

static double to_double(const struct type *type, uint64_t bits)
{
	uint32_t low = bits;
	double wide;
	float narrow;

	if (type->kind != TYPE_FLOAT)
		return type->is_signed ? (double)(int64_t)bits : (double)bits;
	memcpy(&wide, &bits, sizeof(wide));
	memcpy(&narrow, &low, sizeof(narrow));
	return type->size == 4 ? narrow : wide;
}

static uint64_t from_double(const struct type *type, double value)
{
	unsigned int value_bits = type->size * 8 - type->is_signed;
	uint64_t most = UINT64_MAX >> (64 - value_bits), bits = 0;
	float narrow = (float)value;
	uint32_t low;

	if (type->kind == TYPE_FLOAT) {
		memcpy(&bits, &value, sizeof(bits));
		memcpy(&low, &narrow, sizeof(low));
		return type->size == 4 ? low : bits;
	}
	if (isnan(value) || (value < 0 && !type->is_signed))
		return 0;
	if (fabs(value) >= ldexp(1, (int)value_bits))
		return value < 0 ? ~most : most;
	return value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
}

static struct eval_value number(uint64_t bits)
{
	return (struct eval_value){ .bits = bits };
}

static struct eval_value convert(struct eval_value value, const struct type *from,
				 const struct type *to)
{
	if (type_is_blob(to)) {
		value.length = MIN(value.length, to->size);
		return value;
	}
	if (to->kind == TYPE_BOOL)
		return number(type_is_blob(from) ? value.length > 0
						 : to_double(from, value.bits) != 0);
	if (from->kind == TYPE_FLOAT || to->kind == TYPE_FLOAT)
		return number(from_double(to, to_double(from, value.bits)));
	return number(type_wrap(to, value.bits));
}

static uint64_t unary(const struct node *node, uint64_t bits)
{
	if (node->operation == OP_NOT)
		return !bits;
	if (node->type->kind == TYPE_FLOAT)
		return bits ^ (1ULL << (node->type->size * 8 - 1));
	return type_wrap(node->type, node->operation == OP_NEGATE ? -bits : ~bits);
}

static uint64_t divide(enum operation operation, bool is_signed, uint64_t left, uint64_t right)
{
	bool wants_quotient = operation == OP_DIVIDE;

	if (!right)
		return wants_quotient;
	if (!is_signed)
		return wants_quotient ? left / right : left % right;
	if (right == UINT64_MAX)
		return wants_quotient ? -left : 0;
	return wants_quotient ? (int64_t)left / (int64_t)right : (int64_t)left % (int64_t)right;
}

static uint64_t compute(enum operation operation, bool is_signed, uint64_t left, uint64_t right)
{
	switch (operation) {
	case OP_ADD:
		return left + right;
	case OP_SUBTRACT:
		return left - right;
	case OP_MULTIPLY:
		return left * right;
	case OP_BIT_AND:
		return left & right;
	case OP_BIT_OR:
		return left | right;
	case OP_BIT_XOR:
		return left ^ right;
	case OP_SHIFT_LEFT:
		return left << (right & 63);
	case OP_SHIFT_RIGHT:
		return is_signed ? (uint64_t)((int64_t)left >> (right & 63)) : left >> (right & 63);
	default:
		return divide(operation, is_signed, left, right);
	}
}

static bool same_bytes(struct eval_value a, struct eval_value b)
{
	return a.length == b.length && (!a.length || !memcmp(a.bytes, b.bytes, a.length));
}

static bool compare(enum operation operation, const struct type *type, struct eval_value left,
		    struct eval_value right)
{
	bool is_equal = left.bits == right.bits, is_less = left.bits < right.bits;
	bool is_ordered = true;

	if (type_is_blob(type)) {
		is_equal = same_bytes(left, right);
	} else if (type->kind == TYPE_FLOAT) {
		double a = to_double(type, left.bits), b = to_double(type, right.bits);

		is_equal = a == b;
		is_less = a < b;
		is_ordered = !isunordered(a, b);
	} else if (type->is_signed) {
		is_less = (int64_t)left.bits < (int64_t)right.bits;
	}
	switch (operation) {
	case OP_EQUAL:
		return is_equal;
	case OP_NOT_EQUAL:
		return !is_equal;
	case OP_LESS:
		return is_less;
	case OP_LESS_EQUAL:
		return is_less || is_equal;
	case OP_GREATER:
		return is_ordered && !is_less && !is_equal;
	default:
		return is_ordered && !is_less;
	}
}

static struct eval_value binary(const struct node *node, struct eval_inputs *inputs)
{
	const struct type *type = node->children[0]->type;
	struct eval_value left = eval(node->children[0], inputs), right;

	if (node->operation == OP_AND || node->operation == OP_OR)
		return left.bits == (node->operation == OP_OR) ? left
							       : eval(node->children[1], inputs);
	right = eval(node->children[1], inputs);
	if (node->operation >= OP_EQUAL)
		return number(compare(node->operation, type, left, right));
	return number(type_wrap(node->type,
				compute(node->operation, type->is_signed, left.bits, right.bits)));
}

/* The argument that a node passes on unchanged, or NULL. */
static const struct node *underlying_argument(const struct node *node)
{
	while (node->kind == NODE_CONVERT)
		node = node->children[0];
	return node->kind == NODE_ARGUMENT || node->kind == NODE_RETVAL ? node : NULL;
}

static size_t argument_index(const struct node *node)
{
	return node->kind == NODE_RETVAL ? EVAL_RETVAL : node->number;
}

static struct eval_value checked_input(struct eval_inputs *inputs, bool is_known,
				       const struct eval_value *value)
{
	inputs->read_failed |= !is_known;
	return is_known ? *value : number(0);
}

static struct eval_value recorded_text(const struct node *node, struct eval_inputs *inputs)
{
	size_t index = argument_index(underlying_argument(node->children[0]));
	struct eval_value value = { 0 };

	value = checked_input(inputs, inputs->text(inputs->context, index, &value), &value);
	if (node->child_count > 1) {
		bool had_failed = inputs->read_failed;
		uint64_t limit;

		/* The bytes are known, so a length that is not changes nothing. */
		inputs->read_failed = false;
		limit = eval(node->children[1], inputs).bits;
		if (!inputs->read_failed)
			value.length = MIN(value.length, limit);
		inputs->read_failed = had_failed;
	}
	return value;
}

static struct eval_value string_function(const struct node *node, struct eval_inputs *inputs)
{
	struct eval_value a = eval(node->children[0], inputs), b = eval(node->children[1], inputs);
	const char *found;
	uint64_t limit;
	char *joined;

	a.bytes = a.length ? a.bytes : "";
	b.bytes = b.length ? b.bytes : "";
	if (node->builtin == BUILTIN_STRSTR) {
		found = memmem(a.bytes, a.length, b.bytes, b.length);
		return number(found ? found - (const char *)a.bytes : -1);
	}
	if (node->builtin == BUILTIN_STRNCMP) {
		limit = eval(node->children[2], inputs).bits;
		a.length = MIN(a.length, limit);
		b.length = MIN(b.length, limit);
		return number(!same_bytes(a, b));
	}
	joined = arena_alloc(inputs->arena, a.length + b.length + 1, 1);
	memcpy(mempcpy(joined, a.bytes, a.length), b.bytes, b.length);
	return (struct eval_value){ .bytes = joined,
				    .length = MIN(a.length + b.length, node->type->size) };
}

static struct eval_value call(const struct node *node, struct eval_inputs *inputs)
{
	struct eval_value value = { 0 };
	uint64_t limit;

	switch (node->builtin) {
	case BUILTIN_STRING:
	case BUILTIN_BYTES:
		return recorded_text(node, inputs);
	case BUILTIN_STRNCMP:
	case BUILTIN_STRSTR:
	case BUILTIN_STRCAT:
		return string_function(node, inputs);
	case BUILTIN_LENGTH:
		return number(eval(node->children[0], inputs).length);
	case BUILTIN_PREFIX:
		value = eval(node->children[0], inputs);
		limit = eval(node->children[1], inputs).bits;
		value.length = MIN(value.length, limit);
		return value;
	case BUILTIN_BSWAP:
		value = eval(node->children[0], inputs);
		return number(__builtin_bswap64(value.bits) >> (64 - node->type->size * 8));
	case BUILTIN_SITE_TEXT:
		value.bytes = node->site_text(inputs->site, inputs->arena);
		value.length = strlen(value.bytes);
		return value;
	case BUILTIN_READ_FAILED:
		value.bits = inputs->read_failed;
		inputs->read_failed = false;
		return value;
	default:
		return checked_input(
			inputs, inputs->builtin(inputs->context, node->builtin, &value), &value);
	}
}

static struct eval_value element(const struct node *node, struct eval_inputs *inputs)
{
	struct eval_value blob = eval(node->children[0], inputs);
	uint64_t index = eval(node->children[1], inputs).bits;

	if (index >= blob.length)
		return number(0);
	return number(type_wrap(node->type, ((const uint8_t *)blob.bytes)[index]));
}

struct eval_value eval(const struct node *node, struct eval_inputs *inputs)
{
	struct eval_value value = { 0 };

	switch (node->kind) {
	case NODE_CONSTANT:
		return number(node->number);
	case NODE_BYTES:
		return (struct eval_value){ .bytes = node->bytes, .length = node->length };
	case NODE_ARGUMENT:
	case NODE_RETVAL:
		return checked_input(
			inputs, inputs->number(inputs->context, argument_index(node), &value.bits),
			&value);
	case NODE_CONVERT:
		return convert(eval(node->children[0], inputs), node->children[0]->type,
			       node->type);
	case NODE_UNARY:
		return number(unary(node, eval(node->children[0], inputs).bits));
	case NODE_BINARY:
		return binary(node, inputs);
	case NODE_ELEMENT:
		return element(node, inputs);
	case NODE_IF:
		return eval(node->children[eval(node->children[0], inputs).bits ? 1 : 2], inputs);
	default:
		return call(node, inputs);
	}
}

static bool is_recorded_call(const struct node *node)
{
	switch (node->builtin) {
	case BUILTIN_STRING:
	case BUILTIN_BYTES:
		return underlying_argument(node->children[0]);
	case BUILTIN_PID:
	case BUILTIN_TID:
	case BUILTIN_CPU:
	case BUILTIN_COMM:
	case BUILTIN_MONOTONIC_NS:
	case BUILTIN_BOOT_NS:
	case BUILTIN_ELAPSED:
	case BUILTIN_SITE_TEXT:
	case BUILTIN_READ_FAILED:
		return true;
	default:
		return false;
	}
}

bool eval_is_pure(const struct node *node)
{
	if (!type_is_scalar(node->type) && node->type->kind != TYPE_STRING &&
	    node->type->kind != TYPE_BUFFER)
		return false;
	switch (node->kind) {
	case NODE_CONSTANT:
	case NODE_BYTES:
	case NODE_CONVERT:
	case NODE_UNARY:
	case NODE_BINARY:
	case NODE_ELEMENT:
	case NODE_IF:
		return true;
	case NODE_CALL:
		return node->builtin == BUILTIN_LENGTH || node->builtin == BUILTIN_STRNCMP ||
		       node->builtin == BUILTIN_STRSTR || node->builtin == BUILTIN_STRCAT ||
		       node->builtin == BUILTIN_BSWAP || node->builtin == BUILTIN_PREFIX;
	default:
		return false;
	}
}

int eval_check(const struct node *node, struct error *err)
{
	int result = 0;

	if (!eval_is_pure(node) && node->kind != NODE_ARGUMENT && node->kind != NODE_RETVAL &&
	    !(node->kind == NODE_CALL && is_recorded_call(node)))
		return span_error(node->span, err,
				  "a recording does not hold this; use the recorded arguments, "
				  "pid, tid, comm or probe");
	for (size_t i = 0; i < node->child_count && !result; i++)
		result = eval_check(node->children[i], err);
	return result;
}
