/* Builtins that send something to user space. */
#include "script/builtins.h"
#include "script/format.h"

#define JOIN_COUNT 16

struct node *node_action(struct checker *checker, struct action model, struct node *const *fields,
			 size_t count)
{
	struct node node = { .kind = NODE_ACTION, .type = &type_void };
	struct action *action;

	if (count > MAX_ACTION_FIELDS)
		return check_fail(checker, checker->span, "one call can print at most %d values",
				  MAX_ACTION_FIELDS);
	model.span = checker->span;
	model.fields = arena_alloc(checker->arena, count, sizeof(struct type *));
	model.field_count = count;
	for (size_t i = 0; i < count; i++) {
		if (!fields[i])
			return NULL;
		model.fields[i] = fields[i]->type;
	}
	node.action = action = arena_copy(checker->arena, &model, sizeof(model));
	if (checker_is_real(checker))
		vec_push(&checker->actions, action);
	return node_new(checker, node, fields, count);
}

static struct node *check_field(struct checker *checker, const struct format *format, size_t index,
				const struct syntax_node *syntax)
{
	char letter = format->conversions[index].letter;
	struct node *field;
	struct error err;

	if (letter == 's' && syntax->kind == SYNTAX_PARAMETER)
		return check_string(checker, syntax);
	field = check_value(checker, syntax);
	if (strchr("pxX", letter))
		field = without_format(checker, field);
	if (field && format_check_argument(format, index, field->type, &err))
		return check_fail(checker, syntax->span, "%s", err.message);
	return field;
}

static const struct format *parse_format(struct checker *checker, const char *text, size_t count,
					 struct span span)
{
	const struct format *format;
	struct error err;

	if (format_parse(text, strlen(text), checker->arena, &format, &err) ||
	    format_check_count(format, count, &err))
		return check_fail(checker, span, "%s", err.message);
	return format;
}

const struct format *check_format(struct checker *checker, const struct builtin_call *call,
				  struct node **fields)
{
	const char *text = check_constant_text(checker, call->arguments[0]);
	const struct format *format;
	bool is_whole = true;

	format = text ? parse_format(checker, text, call->count - 1, call->arguments[0]->span)
		      : NULL;
	for (size_t i = 0; format && i < call->count - 1; i++) {
		fields[i] = check_field(checker, format, i, call->arguments[i + 1]);
		is_whole &= fields[i] != NULL;
	}
	return is_whole ? format : NULL;
}

struct node *builtin_formatted(struct checker *checker, const struct builtin_call *call)
{
	struct node **fields = arena_alloc(checker->arena, call->count, sizeof(struct node *));
	struct action action = { .kind = call->entry->code,
				 .format = check_format(checker, call, fields) };

	return action.format ? node_action(checker, action, fields, call->count - 1) : NULL;
}

/* An entry that is no single value is copied now, so it may be deleted straight after. */
static struct node *print_entry(struct checker *checker, const struct syntax_node *entry)
{
	struct map_state *state = map_use(checker, entry);
	struct node *key, *hold;
	struct action action;

	if (!state)
		return NULL;
	key = map_key(checker, state, entry->children[0]);
	if (state->map.kind < MAP_STATS)
		return node_action(checker, (struct action){ .kind = ACTION_PRINT_VALUE },
				   CHILDREN(map_read(checker, state, key)));
	hold = node_hold(checker, &key);
	action = (struct action){ .kind = ACTION_PRINT_ENTRY, .map = &state->map };
	return node_sequence(
		checker,
		CHILDREN(hold, node_action(checker, action,
					   CHILDREN(map_copy_entry(checker, state, key), key))));
}

struct node *builtin_print(struct checker *checker, const struct builtin_call *call)
{
	const struct syntax_node *subject = call->arguments[0];
	int64_t options[2] = { 0 };
	struct map_state *state;

	if (subject->kind != SYNTAX_MAP || subject->child_count) {
		if (call->count > 1)
			return check_fail(checker, call->arguments[1]->span,
					  "only a whole map is printed with a top and a divisor; "
					  "print((a, b)) prints several values");
		if (subject->kind == SYNTAX_MAP)
			return print_entry(checker, subject);
		return node_action(checker, (struct action){ .kind = ACTION_PRINT_VALUE },
				   CHILDREN(check_value(checker, subject)));
	}
	state = map_name_whole(checker, subject);
	for (size_t i = 1; i < call->count; i++) {
		if (!check_constant_between(checker, call->arguments[i], 0, INT64_MAX,
					    &options[i - 1]))
			return NULL;
	}
	if (!state)
		return NULL;
	return node_action(checker,
			   (struct action){ .kind = ACTION_PRINT_MAP,
					    .map = &state->map,
					    .top = options[0],
					    .divisor = options[1] },
			   NULL, 0);
}

struct node *builtin_reset(struct checker *checker, const struct builtin_call *call)
{
	struct map_state *state = map_name_whole(checker, call->arguments[0]);
	const struct clause_probe *timed = checker->job->handler.timed;

	if (!state)
		return NULL;
	if (!checker->is_dead && !state->is_listed && (!timed || timed->kind != PROBE_END))
		state->map.is_reset = true;
	return node_action(
		checker, (struct action){ .kind = call->entry->code, .map = &state->map }, NULL, 0);
}

struct node *builtin_time(struct checker *checker, const struct builtin_call *call)
{
	const char *text =
		call->count ? check_constant_text(checker, call->arguments[0]) : "%H:%M:%S\n";

	return text ? node_action(checker, (struct action){ .kind = ACTION_TIME, .text = text },
				  NULL, 0)
		    : NULL;
}

/* Each field is str($next = $next ? array[i] : 0), so that nothing past the NULL is read. */
struct node *builtin_join(struct checker *checker, const struct builtin_call *call)
{
	const char *separator =
		call->count > 1 ? check_constant_text(checker, call->arguments[1]) : " ";
	struct node *array = as_address(checker, check_place(checker, call->arguments[0]));
	struct node *hold = node_hold(checker, &array), *fields[JOIN_COUNT];
	const struct type *word = type_integer(c_word_size(checker->scope), false);
	struct variable *next = variable_new(checker, word);
	struct action action = { .kind = ACTION_JOIN, .text = separator };

	for (size_t i = 0; i < JOIN_COUNT; i++) {
		struct node *offset = node_constant(checker, TYPE_UINT64, i * word->size);
		struct node *slot =
			read_memory(checker, node_binary(checker, OP_ADD, array, offset), word);
		struct node *step = node_assign(checker, next, slot), *address;

		if (i)
			step = node_of(checker, NODE_IF, &type_void,
				       CHILDREN(node_convert(checker, node_variable(checker, next),
							     &type_bool),
						step));
		address = node_sequence(
			checker, CHILDREN(step, as_address(checker, node_variable(checker, next))));
		fields[i] = read_blob(checker, BUILTIN_STRING, TYPE_STRING, address, false, NULL);
	}
	return separator ? node_sequence(checker, CHILDREN(hold, node_action(checker, action,
									     fields, JOIN_COUNT)))
			 : NULL;
}

/* Nothing after exit() runs in that hit. */
static struct node *exit_with(struct checker *checker, struct node *status)
{
	struct node *stop = node_call(checker, BUILTIN_EXIT, &type_void,
				      CHILDREN(node_convert(checker, status, TYPE_INT64)));

	if (checker_is_trial(checker))
		return end_trial(checker, status);
	if (checker_is_internal(checker))
		return stop;
	return node_sequence(checker,
			     CHILDREN(stop, node_of(checker, NODE_RETURN, &type_void, NULL, 0)));
}

struct node *builtin_exit(struct checker *checker, const struct builtin_call *call)
{
	return exit_with(checker, call->count ? check_integer(checker, call->arguments[0])
					      : node_literal(checker, 0, false));
}

struct node *builtin_assert(struct checker *checker, const struct builtin_call *call)
{
	struct node *is_false = node_not(checker, check_condition(checker, call->arguments[0]));
	struct node *message = call->count > 1 ? check_string(checker, call->arguments[1]) : NULL;
	struct action action = { .kind = ACTION_ERRORF };
	struct node *report;

	action.format =
		parse_format(checker, call->count > 1 ? "assertion failed: %s" : "assertion failed",
			     call->count - 1, checker->span);
	report = node_action(checker, action, &message, call->count - 1);
	report = node_sequence(
		checker, CHILDREN(report, exit_with(checker, node_literal(checker, 1, false))));
	return node_of(checker, NODE_IF, &type_void, CHILDREN(is_false, report));
}

/* An argument is recorded in its own width, not as it was widened for arithmetic. */
static struct node *as_recorded(struct checker *checker, struct node *field)
{
	while (field && field->kind == NODE_CONVERT &&
	       (field->type->kind == TYPE_POINTER || field->type == TYPE_INT64)) {
		struct node *inner = field->children[0];
		bool is_argument = inner->kind == NODE_ARGUMENT || inner->kind == NODE_RETVAL;

		if (field->type->kind != TYPE_POINTER &&
		    !(is_argument && inner->type->kind == TYPE_INTEGER && inner->type->size < 8))
			break;
		field = inner;
	}
	return field && type_is_weak(field->type) ? node_convert(checker, field, TYPE_INT64)
						  : field;
}

struct node *builtin_emit(struct checker *checker, const struct builtin_call *call)
{
	struct node **fields = arena_alloc(checker->arena, call->count, sizeof(struct node *));
	int64_t tag;

	if (!check_constant_between(checker, call->arguments[0], 0, INT64_MAX, &tag))
		return NULL;
	for (size_t i = 1; i < call->count; i++)
		fields[i - 1] = as_recorded(checker, check_value(checker, call->arguments[i]));
	return node_action(checker, (struct action){ .kind = ACTION_EMIT, .tag = tag }, fields,
			   call->count - 1);
}
