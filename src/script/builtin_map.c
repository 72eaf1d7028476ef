/* Aggregations, and the builtins that look into a map. */
#include "script/buckets.h"
#include "script/builtins.h"

#define MAX_HIST_BITS 5
#define MAX_INTERNAL_HIST_BITS 7
#define MAX_LHIST_BUCKETS 1000
#define MAX_SERIES_LENGTH 1000

/* check_map_assignment() takes the calls that are in their place. */
struct node *builtin_aggregate(struct checker *checker, const struct builtin_call *call)
{
	return check_fail(checker, checker->span,
			  "%s() can only be assigned to a map, as in @name = %s(%s)",
			  call->entry->name, call->entry->name, call->entry->least ? "..." : "");
}

static bool check_linear_buckets(struct checker *checker, const struct builtin_call *call,
				 struct map *shape)
{
	uint64_t range;

	if (!check_constant_between(checker, call->arguments[1], INT64_MIN, INT64_MAX,
				    &shape->low) ||
	    !check_constant_between(checker, call->arguments[2], INT64_MIN, INT64_MAX,
				    &shape->high) ||
	    !check_constant_between(checker, call->arguments[3], INT64_MIN, INT64_MAX,
				    &shape->step))
		return false;
	if (shape->step <= 0)
		return check_fail(checker, call->arguments[3]->span, "the step must be above 0");
	range = (uint64_t)shape->high - shape->low;
	if (shape->high <= shape->low || range > INT64_MAX || (uint64_t)shape->step > range)
		return check_fail(
			checker, call->syntax->span,
			"lhist(value, min, max, step) needs a max at least one step above min");
	if (range / shape->step > MAX_LHIST_BUCKETS)
		return check_fail(checker, call->syntax->span,
				  "lhist() can have at most %d buckets; raise the step",
				  MAX_LHIST_BUCKETS);
	return true;
}

static bool check_series(struct checker *checker, const struct builtin_call *call,
			 struct series_shape *series)
{
	const struct builtin_entry *function;
	const char *name;

	if (!check_constant_between(checker, call->arguments[1], 1, INT64_MAX,
				    &series->interval_ns) ||
	    !check_constant_between(checker, call->arguments[2], 1, MAX_SERIES_LENGTH,
				    &series->length))
		return false;
	if (call->count == 3)
		return true;
	name = check_constant_text(checker, call->arguments[3]);
	function = name ? builtin_find(checker, name) : NULL;
	if (!function || function->check != builtin_aggregate || function->code < MAP_SUM ||
	    function->code > MAP_MAX)
		return check_fail(checker, call->arguments[3]->span,
				  "expected \"avg\", \"max\", \"min\" or \"sum\"");
	series->kind = function->code;
	return true;
}

struct node *check_sample(struct checker *checker, const struct builtin_call *call,
			  struct map *shape)
{
	bool is_internal = checker_is_internal(checker);
	struct node *sample;
	int64_t bits = 0;

	if (!builtin_is_allowed(checker, call))
		return NULL;
	shape->kind = call->entry->code;
	if (shape->kind == MAP_COUNT)
		return node_constant(checker, TYPE_UINT64, 1);
	if (shape->kind == MAP_LHIST && !check_linear_buckets(checker, call, shape))
		return NULL;
	if (shape->kind == MAP_TSERIES && !check_series(checker, call, &shape->series))
		return NULL;
	if (shape->kind == MAP_HIST && call->count > 1 &&
	    !check_constant_between(checker, call->arguments[1], 0,
				    is_internal ? MAX_INTERNAL_HIST_BITS : MAX_HIST_BITS, &bits))
		return NULL;
	shape->hist_bits = bits;
	sample = as_wide_integer(checker, check_value(checker, call->arguments[0]));
	/* The language's histograms take an int64, so that a returned -1 is counted below zero. */
	if (map_bucket_count(shape) && !is_internal)
		return node_convert(checker, sample, TYPE_INT64);
	return sample;
}

/* `key` is NULL for a map without keys. */
static struct node *test_entry(struct checker *checker, enum node_kind kind,
			       struct map_state *state, const struct syntax_node *key)
{
	struct node model = { .kind = kind, .type = &type_bool };
	struct node *value = state && key ? map_key(checker, state, key) : NULL;

	if (!state || (key ? !value : !map_agree_on_keys(checker, state, false)))
		return NULL;
	return map_node(checker, model, state, NULL, value);
}

/* delete(@map, key), or the older delete(@map[key], @map[key], ...). */
struct node *builtin_delete(struct checker *checker, const struct builtin_call *call)
{
	struct node **deletions = arena_alloc(checker->arena, call->count, sizeof(struct node *));
	const struct syntax_node *first = call->arguments[0];

	if (call->count == 2 && first->kind == SYNTAX_MAP && !first->child_count)
		return test_entry(checker, NODE_MAP_DELETE, map_use(checker, first),
				  call->arguments[1]);
	for (size_t i = 0; i < call->count; i++) {
		const struct syntax_node *entry = call->arguments[i];

		if (entry->kind != SYNTAX_MAP)
			return check_fail(checker, entry->span,
					  "expected delete(@map, key), with the parts of a key in "
					  "parentheses");
		deletions[i] = test_entry(checker, NODE_MAP_DELETE, map_use(checker, entry),
					  entry->child_count ? entry->children[0] : NULL);
	}
	return call->count == 1 ? deletions[0] : node_sequence(checker, deletions, call->count);
}

struct node *builtin_has_key(struct checker *checker, const struct builtin_call *call)
{
	return test_entry(checker, NODE_MAP_HAS, map_use_whole(checker, call->arguments[0]),
			  call->arguments[1]);
}

struct node *builtin_find_key(struct checker *checker, const struct builtin_call *call)
{
	struct node model = { .kind = NODE_MAP_HAS, .type = &type_bool };
	struct map_state *state = map_use_whole(checker, call->arguments[0]);
	const struct syntax_node *result = call->arguments[2];
	struct node *key, *hold, *copy, *found;

	if (result->kind != SYNTAX_VARIABLE)
		return check_fail(checker, result->span, "expected a $variable for the value");
	key = state ? map_key(checker, state, call->arguments[1]) : NULL;
	if (!key)
		return NULL;
	hold = node_hold(checker, &key);
	copy = map_read(checker, state, key);
	copy = local_assign(checker, local_find(checker, result), result->name, copy);
	copy = node_sequence(checker, CHILDREN(copy, node_constant(checker, &type_bool, true)));
	found = node_binary(checker, OP_AND, map_node(checker, model, state, NULL, key), copy);
	if (found)
		found->number = choice_of(checker, NODE_BINARY).number;
	return node_sequence(checker, CHILDREN(hold, found));
}

struct node *builtin_len(struct checker *checker, const struct builtin_call *call)
{
	struct node model = { .kind = NODE_MAP_LENGTH, .type = TYPE_INT64 }, *stack;
	const struct syntax_node *subject = call->arguments[0];

	if (subject->kind == SYNTAX_MAP && !subject->child_count) {
		struct map_state *state = map_use_shaped(checker, subject);

		if (!state)
			return NULL;
		model.map = &state->map;
		if (state->is_keyed || !state->value.type || state->value.type->kind != TYPE_STACK)
			return node_new(checker, model, NULL, 0);
	}
	stack = check_value(checker, subject);
	if (stack && stack->type->kind != TYPE_STACK)
		return check_fail_type(checker, stack,
				       "a map or a stack (strlen() measures a string)");
	return node_call(checker, BUILTIN_STACK_DEPTH, TYPE_INT64, &stack, 1);
}
