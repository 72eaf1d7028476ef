/*
 * Runs the checker until types settle.
 *
 * A variable or map takes a type wide enough for all that is stored in it, and a map may be read
 * in one clause before a later one assigns to it. So the handlers are checked in passes. A
 * statement that needs a type not yet known is passed over, and a pass that widens a type which it
 * has already used is thrown away. When nothing changes but something is still unknown, as in
 * `@n = @n + 1`, the next pass takes it for an integer. Only the last pass counts: its tree is the
 * result, and its first error is the error.
 */
#include <errno.h>

#include "script/checker.h"

#define MAX_PASSES 128

struct jobs {
	struct job **items;
	size_t count, capacity;
};

static struct job *add_job(struct checker *checker, struct jobs *jobs, uint32_t clause)
{
	struct job *job = arena_new(checker->lasting, struct job);

	job->handler.clause = clause;
	job->unit = checker->front->units.items[0];
	vec_push(jobs, job);
	return job;
}

static int group_sites(struct checker *checker, struct jobs *jobs, uint32_t clause)
{
	struct script_front *front = checker->front;
	struct table groups = { 0 };
	int result = 0;

	vec_for_each(each, &front->clauses.items[clause].unchecked) {
		struct site *site = *each;
		struct table_entry *entry;
		struct job *job;

		checker->key.length = 0;
		site_key(front, site, &checker->key);
		entry = table_intern(&groups, checker->key.data, checker->key.length);
		job = entry->value;
		if (!job) {
			job = entry->value = add_job(checker, jobs, clause);
			result = front_unit(front, site->image ? site->image->arch : arch_native(),
					    &job->unit, checker->err);
		}
		if (result)
			break;
		vec_push(&job->handler.sites, site);
	}
	table_free(&groups);
	return result;
}

static bool has_code(const struct job *job)
{
	return job->handler.sites.count && !job->handler.sites.items[0]->is_silent;
}

static int plan_jobs(struct checker *checker, struct jobs *jobs)
{
	struct script_front *front = checker->front;
	VEC(uint32_t) siteless = { 0 };
	int result = 0;

	for (uint32_t i = 0; i < front->clauses.count; i++) {
		struct clause *clause = &front->clauses.items[i];

		if (!clause->was_checked) {
			vec_for_each(timed, &clause->timed)
				add_job(checker, jobs, i)->handler.timed = *timed;
			if (clause->wants_sites && !clause->unchecked.count)
				vec_push(&siteless, i);
		}
		if (!result)
			result = group_sites(checker, jobs, i);
		clause->unchecked.count = 0;
		clause->was_checked = true;
	}
	/* Last, so that their made-up arguments do not decide a sign. */
	vec_for_each(clause, &siteless)
		add_job(checker, jobs, *clause);
	vec_free(&siteless);
	return result;
}

static bool is_empty(const struct node *node)
{
	return node && node->kind == NODE_BLOCK && !node->child_count;
}

static void check_job(struct checker *checker, struct job *job)
{
	struct handler *handler = &job->handler;
	const struct syntax_node *clause = job->unit->clauses.items[handler->clause];
	struct node *prologue;

	checker->job = job;
	checker->scope = &job->unit->scope;
	checker->site = handler->sites.count ? handler->sites.items[0] : NULL;
	checker->span = clause->span;
	if (checker->site && !has_code(job)) {
		handler->body = node_nothing(checker);
		return;
	}
	variables_begin(checker);
	if (clause->child_count > 1)
		handler->predicate = check_condition(checker, clause->children[1]);
	handler->body = checker_is_trial(checker)
				? check_trial(checker, clause->children[0])
				: check_syntax(checker, clause->children[0], false);
	prologue = variables_end(checker);
	if (!is_empty(prologue))
		handler->body = node_sequence(checker, CHILDREN(prologue, handler->body));
	checker->is_blind = false;
}

static void run_pass(struct checker *checker, const struct jobs *jobs)
{
	struct job outside = { .unit = checker->front->units.items[0] };

	arena_free(checker->arena);
	checker->pass = ++checker->front->passes;
	checker->pass_work = checker->actions.count = 0;
	checker->failed = checker->has_changed = checker->has_postponed = false;

	checker->job = &outside;
	checker->scope = &outside.unit->scope;
	checker->site = NULL;
	variables_begin(checker);
	vec_for_each(declaration, &checker->front->map_declarations)
		check_map_declaration(checker, *declaration);
	variables_end(checker);
	vec_free(&outside.handler.variables);
	table_free(&outside.locals);
	table_free(&outside.hoisted);
	checker->job = NULL;
	checker->is_blind = false;

	vec_for_each(job, jobs)
		check_job(checker, *job);
}

static int settle(struct checker *checker, const struct jobs *jobs)
{
	for (int passes = 1; !checker->is_aborted; passes++) {
		run_pass(checker, jobs);
		if (!checker->has_changed && !checker->has_postponed)
			break;
		if (!checker->has_changed)
			checker->guesses = true;
		if (passes == MAX_PASSES)
			check_abort(checker,
				    "types are still changing after %d passes; assign maps before "
				    "the clauses that copy them",
				    MAX_PASSES);
	}
	return checker->failed ? -EINVAL : 0;
}

static void publish(struct checker *checker, const struct jobs *jobs)
{
	struct script *script = checker->script;

	maps_publish(checker);
	vec_for_each(action, &checker->actions) {
		(*action)->index = script->actions.count;
		vec_push(&script->actions, *action);
	}
	vec_for_each(job, jobs) {
		struct handler *handler = &(*job)->handler;

		if (!handler->timed && !handler->sites.count)
			continue;
		vec_push(&script->handlers, arena_copy(checker->arena, handler, sizeof(*handler)));
		*handler = (struct handler){ 0 };
	}
	vec_push(&checker->front->checked_arenas, *checker->arena);
	*checker->arena = (struct arena){ 0 };
}

static void job_free(struct job *job)
{
	vec_free(&job->handler.sites);
	vec_free(&job->handler.variables);
	table_free(&job->locals);
	table_free(&job->hoisted);
	table_free(&job->site_texts);
}

static void checker_free(struct checker *checker)
{
	vec_free(&checker->actions);
	vec_free(&checker->live_bindings);
	vec_free(&checker->locals);
	table_free(&checker->bindings);
	buffer_free(&checker->key);
	arena_free(checker->arena);
	arena_free(checker->lasting);
}

int script_check(struct script *script, struct error *err)
{
	struct arena arena = { 0 }, lasting = { 0 };
	struct checker checker = { .script = script,
				   .front = script->front,
				   .err = err,
				   .arena = &arena,
				   .lasting = &lasting };
	struct jobs jobs = { 0 };
	int result = parameters_check_names(script->front, err);

	if (!result)
		result = plan_jobs(&checker, &jobs);
	if (!result)
		result = settle(&checker, &jobs);
	if (!result)
		publish(&checker, &jobs);
	vec_for_each(job, &jobs)
		job_free(*job);
	vec_free(&jobs);
	checker_free(&checker);
	return result;
}

/* Anything else could reach maps or macros, which C text knows nothing of. */
static const struct syntax_node *find_non_c(const struct c_scope *scope,
					    const struct syntax_node *syntax)
{
	const struct syntax_node *found = NULL;

	switch (syntax->kind) {
	case SYNTAX_NAME:
		return table_get_name(&scope->constants, syntax->name) ? NULL : syntax;
	case SYNTAX_OFFSETOF:
		return find_non_c(scope, syntax->children[0]);
	case SYNTAX_INTEGER:
	case SYNTAX_STRING:
	case SYNTAX_PARAMETER:
	case SYNTAX_PARAMETER_COUNT:
	case SYNTAX_UNARY:
	case SYNTAX_BINARY:
	case SYNTAX_TYPE:
	case SYNTAX_CAST:
	case SYNTAX_SIZEOF:
	case SYNTAX_IF:
		for (size_t i = 0; i < syntax->child_count && !found; i++)
			found = find_non_c(scope, syntax->children[i]);
		return found;
	default:
		return syntax;
	}
}

int check_c_constant(struct script_front *front, struct c_scope *scope,
		     const struct syntax_node *syntax, int64_t *value, struct error *err)
{
	const struct syntax_node *foreign = find_non_c(scope, syntax);
	struct arena arena = { 0 };
	struct unit empty = { 0 };
	struct job job = { .unit = &empty };
	struct checker checker = { .front = front,
				   .scope = scope,
				   .err = err,
				   .arena = &arena,
				   .lasting = &arena,
				   .job = &job };

	if (foreign)
		return span_error(foreign->span, err,
				  "expected a constant: a number, an enumerator or a #define");
	if (syntax->kind == SYNTAX_INTEGER)
		*value = (int64_t)syntax->number;
	else
		check_constant_between(&checker, syntax, INT64_MIN, INT64_MAX, value);
	job_free(&job);
	checker_free(&checker);
	return checker.failed ? -EINVAL : 0;
}
