/* Builtins whose answer is known when compiling. */
#include "script/builtins.h"
#include "script/format.h"

struct node *builtin_boolean(struct checker *checker, const struct builtin_call *call)
{
	return node_constant(checker, &type_bool, call->entry->code);
}

struct node *builtin_null(struct checker *checker, const struct builtin_call *call)
{
	(void)call;
	return node_literal(checker, 0, false);
}

struct node *builtin_default_str_length(struct checker *checker, const struct builtin_call *call)
{
	(void)call;
	return node_literal(checker, checker->front->config.max_strlen, false);
}

struct node *builtin_arch(struct checker *checker, const struct builtin_call *call)
{
	const char *name = arch_native()->name;

	(void)call;
	return node_string(checker, strcmp(name, "aarch64") != 0 ? name : "arm64");
}

/* The default's type is the option's. */
static struct node *option_value(struct checker *checker, const char *name, const char *text,
				 const struct type *type)
{
	bool flag = true;
	uint64_t number;

	if (type->kind == TYPE_BOOL) {
		if (text && !parameter_boolean(text, &flag))
			return check_fail(checker, checker->span,
					  "--%s takes true or false, not '%s'", name, text);
		return node_constant(checker, type, flag);
	}
	if (!text)
		return check_fail(checker, checker->span, "--%s needs a value: write --%s=VALUE",
				  name, name);
	if (type->kind == TYPE_STRING)
		return node_string(checker, text);
	if (!parameter_integer(text, &number))
		return check_fail(checker, checker->span, "--%s takes an integer, not '%s'", name,
				  text);
	return node_literal(checker, number, *text == '-');
}

struct node *builtin_getopt(struct checker *checker, const struct builtin_call *call)
{
	const char *name = check_constant_text(checker, call->arguments[0]), *text;
	struct node *fallback = call->count > 1 ? check_value(checker, call->arguments[1])
						: node_constant(checker, &type_bool, false);

	if (!name || !fallback ||
	    (call->count > 2 && !check_constant_text(checker, call->arguments[2])))
		return NULL;
	if (!node_is_constant(fallback) ||
	    (!type_is_integral(fallback->type) && fallback->type->kind != TYPE_STRING))
		return check_fail(checker, fallback->span,
				  "the default must be a literal integer, string or bool");
	if (!parameter_named(&checker->front->options, name, &text))
		return fallback;
	return option_value(checker, name, text, fallback->type);
}

struct node *builtin_is_kind(struct checker *checker, const struct builtin_call *call)
{
	struct node *value = check_unevaluated(checker, call->arguments[0]);
	enum type_kind kind;

	if (!value)
		return NULL;
	kind = value->type->kind;
	if ((kind == TYPE_ARRAY && value->type->element == &type_char) || type_is_name(value->type))
		kind = TYPE_STRING;
	return node_constant(checker, &type_bool, (int)kind == call->entry->code);
}

struct node *builtin_is_unsigned(struct checker *checker, const struct builtin_call *call)
{
	struct node *value = check_unevaluated(checker, call->arguments[0]);

	if (!value)
		return NULL;
	return node_constant(checker, &type_bool,
			     value->type->kind == TYPE_INTEGER &&
				     (!value->type->is_signed || value->type == &type_literal));
}

struct node *builtin_is_literal(struct checker *checker, const struct builtin_call *call)
{
	struct node *value = check_unevaluated(checker, call->arguments[0]);

	return value ? node_constant(checker, &type_bool, node_is_constant(value)) : NULL;
}

static const char *base_type_name(struct checker *checker, const struct type *type)
{
	switch (type->kind) {
	case TYPE_INTEGER:
		return "int";
	case TYPE_POINTER:
		return "pointer";
	case TYPE_ARRAY:
		return "array";
	case TYPE_STRUCT:
		return "c_struct";
	case TYPE_STACK:
		return "ustack";
	case TYPE_TUPLE:
		return type->member_count && type->members[0].name ? "record" : "tuple";
	default:
		return type_describe(type, checker->arena);
	}
}

struct node *check_typeinfo(struct checker *checker, const struct syntax_node *syntax)
{
	static const char *const names[] = { "btf_id", "base_type", "full_type" };
	const struct type *type = check_type(checker, syntax->children[0]);
	struct node *members[3];

	if (!type)
		return NULL;
	members[0] = node_constant(checker, TYPE_UINT64, 0);
	members[1] = node_string(checker, base_type_name(checker, type));
	members[2] = node_string(checker, type_describe(type, checker->arena));
	return make_tuple(checker, members, names, ARRAY_SIZE(members));
}

struct node *builtin_assert_str(struct checker *checker, const struct builtin_call *call)
{
	return builtin_strcap(checker, call) ? node_nothing(checker) : NULL;
}

/* An error in a macro is the fault of whoever called it. */
static struct node *stop_compiling(struct checker *checker, const char *message)
{
	struct span span = checker->span;

	if (checker->is_dead)
		return node_nothing(checker);
	for (const struct macro_frame *frame = checker->frame; frame; frame = frame->caller)
		span = frame->call->span;
	return check_fail(checker, span, "%s", message);
}

struct node *builtin_static_assert(struct checker *checker, const struct builtin_call *call)
{
	struct node *condition = check_condition(checker, call->arguments[0]);
	const char *message = check_constant_text(checker, call->arguments[1]);

	if (!condition || !message)
		return NULL;
	if (condition->kind != NODE_CONSTANT)
		return check_fail(checker, condition->span,
				  "this is not known when compiling; use assert()");
	return condition->number ? node_nothing(checker) : stop_compiling(checker, message);
}

static void add_constant(struct buffer *out, const struct node *constant, char letter)
{
	if (constant->kind == NODE_BYTES)
		buffer_add(out, constant->bytes, constant->length);
	else if (letter == 'x')
		buffer_add_hex(out, constant->number);
	else if (constant->type->is_signed)
		buffer_add_signed(out, (int64_t)constant->number);
	else
		buffer_add_unsigned(out, constant->number);
}

struct node *builtin_fail(struct checker *checker, const struct builtin_call *call)
{
	struct node **fields = arena_alloc(checker->arena, call->count, sizeof(struct node *));
	const struct format *format = check_format(checker, call, fields);
	struct buffer message = { 0 };
	struct node *node;

	if (!format)
		return NULL;
	for (size_t i = 0; i < format->argument_count; i++) {
		if (!node_is_constant(fields[i]))
			return check_fail(checker, fields[i]->span,
					  "fail() takes only constants; use errorf()");
	}
	for (size_t i = 0; i <= format->argument_count && message.length < sizeof(struct error);
	     i++) {
		buffer_add(&message, format->conversions[i].text,
			   format->conversions[i].text_length);
		if (i < format->argument_count)
			add_constant(&message, fields[i], format->conversions[i].letter);
	}
	node = stop_compiling(checker, buffer_text(&message));
	buffer_free(&message);
	return node;
}
