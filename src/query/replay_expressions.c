#include "query/replay_expressions.h"

#include <errno.h>

#include "script/script.h"

enum clause {
	CLAUSE_HIT,
	CLAUSE_END,
};

enum field {
	FIELD_SUM,
	FIELD_HIST,
	FIELD_PAIR,
};

struct checked_probe {
	const struct node *filter;
	struct node *const *fields;
};

struct expressions {
	const struct query *query;
	struct script *script;
	size_t checked_handlers;
	VEC(struct checked_probe) probes; /* by their shapes' index */
	struct arena arena;		  /* of one evaluation */

	const struct event *event;
	struct error *err;
	int failure;
};

static int parse_clauses(struct expressions *expressions, struct error *err)
{
	const struct query *query = expressions->query;
	const char *pair = query->pair_by ? "__pair" : "0";
	struct buffer text = { 0 };
	int result;

	buffer_printf(&text, "%s{ __emit(0, %s, %s, %s); }\n", query->filter ? "/__filter/ " : "",
		      query->sum ? "__integer(__sum)" : "0",
		      query->hist ? "__integer(__hist)" : "0", pair);
	buffer_printf(&text, "{ __emit(0, 0, 0, %s); }\n", pair);
	result = script_parse(expressions->script, "the script made from the options", text.data,
			      text.length, err);
	buffer_free(&text);
	return result;
}

int expressions_new(const struct query *query, struct expressions **made, struct error *err)
{
	struct script_options options = { .is_internal = true,
					  .string_capacity = MAX_BLOB_CAPACITY };
	struct expressions *expressions;
	int result;

	*made = NULL;
	if (!query->filter && !query->sum && !query->hist && !query->pair_by)
		return 0;
	*made = expressions = xcalloc(1, sizeof(*expressions));
	expressions->query = query;
	expressions->script = script_new(&options);
	result = query_define_expressions(query, expressions->script, err);
	return result ? result : parse_clauses(expressions, err);
}

void expressions_free(struct expressions *expressions)
{
	if (!expressions)
		return;
	script_free(expressions->script);
	vec_free(&expressions->probes);
	arena_free(&expressions->arena);
	free(expressions);
}

void expressions_bind(struct expressions *expressions, struct recorded_probe *probe, bool is_end)
{
	while (expressions->probes.count <= probe->shape.index)
		vec_push(&expressions->probes, { 0 });
	script_bind(expressions->script, is_end ? CLAUSE_END : CLAUSE_HIT, &probe->site);
}

static int check_handler(struct expressions *expressions, const struct handler *handler,
			 struct error *err)
{
	const struct node *emit = handler->body->children[0];
	int result = handler->predicate ? eval_check(handler->predicate, err) : 0;

	for (size_t i = 0; !result && i < emit->child_count; i++)
		result = eval_check(emit->children[i], err);
	vec_for_each(site, &handler->sites)
		expressions->probes.items[recorded_probe_of(*site)->shape.index] =
			(struct checked_probe){ handler->predicate, emit->children };
	return result;
}

int expressions_check(struct expressions *expressions, struct error *err)
{
	const struct script *script = expressions->script;
	int result = script_check(expressions->script, err);

	while (!result && expressions->checked_handlers < script->handlers.count)
		result = check_handler(
			expressions, script->handlers.items[expressions->checked_handlers++], err);
	return result;
}

static size_t position_of(const struct event *event, size_t index)
{
	return index == EVAL_RETVAL ? event->shape->value_count - 1 : index;
}

static bool get_number(void *context, size_t index, uint64_t *bits)
{
	struct expressions *expressions = context;
	const struct event *event = expressions->event;
	size_t position = position_of(event, index);
	const struct value *value = &event->values[position];
	const struct argument *argument = &event->shape->site->arguments[position];
	const struct operand *operand = &argument->operand;

	*bits = value->bits;
	/* These are kept as they print, without the sign's extension. */
	if (operand->is_signed && !operand->unavailable &&
	    (value->kind == VALUE_HEX || value->kind == VALUE_CHAR))
		*bits = (int64_t)(*bits << (64 - 8 * operand->size)) >> (64 - 8 * operand->size);
	if (!value->bits && (value->kind == VALUE_STRING || value->kind == VALUE_BYTES))
		expressions->failure =
			error_set(expressions->err, EINVAL,
				  "the recording has the contents of %s, but not its address; "
				  "compare it with a string",
				  argument->name);
	/* An unreadable string still has its address. */
	return value->kind != VALUE_ERROR || (argument->format >= FORMAT_STRING && value->bits);
}

static bool get_text(void *context, size_t index, struct eval_value *text)
{
	struct expressions *expressions = context;
	const struct event *event = expressions->event;
	size_t position = position_of(event, index);
	const struct value *value = &event->values[position];
	const char *name = event->shape->names[position];

	*text = (struct eval_value){ .bytes = "" };
	if (value->kind == VALUE_STRING || value->kind == VALUE_BYTES)
		*text = (struct eval_value){ .bytes = value->bytes, .length = value->length };
	else if (value->kind != VALUE_NULL && value->kind != VALUE_ERROR)
		expressions->failure = error_set(
			expressions->err, EINVAL,
			"the recording has only the number in %s of %s, not what it points "
			"to; record again with that argument typed, as in (%s:str)",
			name, event->shape->probe, name);
	return value->kind != VALUE_ERROR;
}

static bool get_builtin(void *context, enum builtin builtin, struct eval_value *value)
{
	struct expressions *expressions = context;
	const struct event *event = expressions->event;

	*value = (struct eval_value){ 0 };
	if (builtin == BUILTIN_PID || builtin == BUILTIN_TID)
		value->bits = builtin == BUILTIN_PID ? event->pid : event->tid;
	else if (builtin == BUILTIN_MONOTONIC_NS)
		value->bits = event->time_ns;
	else if (builtin == BUILTIN_COMM)
		*value = (struct eval_value){ .bytes = event->comm.bytes,
					      .length = event->comm.length };
	else
		expressions->failure = error_set(
			expressions->err, EINVAL,
			"besides its arguments, a recorded event has only pid, tid, comm, probe "
			"and nsecs(monotonic); give this expression to 'record' or 'attach' "
			"instead");
	return !expressions->failure;
}

static struct sample evaluate_sample(const struct node *node, struct eval_inputs *inputs)
{
	return (struct sample){ eval(node, inputs).bits, node->type->is_signed };
}

int expressions_evaluate(struct expressions *expressions, const struct event *event,
			 struct expression_values *values, struct error *err)
{
	const struct checked_probe *probe = &expressions->probes.items[event->shape->index];
	const struct query *query = expressions->query;
	struct eval_inputs inputs = {
		.number = get_number,
		.text = get_text,
		.builtin = get_builtin,
		.context = expressions,
		.site = event->shape->site,
		.arena = &expressions->arena,
	};

	if (expressions->arena.newest)
		arena_free(&expressions->arena);
	expressions->event = event;
	expressions->err = err;
	values->passes = !probe->filter || eval(probe->filter, &inputs).bits;
	if (values->passes && query->sum)
		values->sum = evaluate_sample(probe->fields[FIELD_SUM], &inputs);
	if (values->passes && query->hist)
		values->hist = evaluate_sample(probe->fields[FIELD_HIST], &inputs);
	values->is_unreadable = inputs.read_failed;
	if (query->pair_by) {
		inputs.read_failed = false;
		values->pair = eval(probe->fields[FIELD_PAIR], &inputs);
		values->is_pair_unreadable = inputs.read_failed;
	}
	return expressions->failure;
}
