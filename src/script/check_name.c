/*
 * What a name or a call means: a macro's parameter, a definition, a macro, a builtin, an argument.
 */
#include "script/builtins.h"

#define MAX_MACRO_DEPTH 64

const struct syntax_node *macro_argument(const struct macro_frame *frame, const char *name)
{
	for (size_t i = 0; frame && i < frame->call->child_count; i++) {
		if (!strcmp(frame->macro->signature->children[i]->name, name))
			return frame->call->children[i];
	}
	return NULL;
}

const struct syntax_node *macro_resolve(const struct macro_frame **frame,
					const struct syntax_node *syntax)
{
	while (syntax->kind == SYNTAX_NAME && macro_argument(*frame, syntax->name)) {
		syntax = macro_argument(*frame, syntax->name);
		*frame = (*frame)->caller;
	}
	return syntax;
}

static struct node *check_in_frame(struct checker *checker, const struct macro_frame *frame,
				   const struct syntax_node *syntax, bool is_used)
{
	const struct macro_frame *current = checker->frame;
	struct node *node;

	checker->frame = frame;
	node = check_syntax(checker, syntax, is_used);
	checker->frame = current;
	return node;
}

/* -1 if the call does not fit; else higher for more variables and maps passed as such. */
static int match(const struct macro *macro, const struct syntax_node *call)
{
	int score = 0;

	if (macro->signature->child_count != call->child_count)
		return -1;
	for (size_t i = 0; i < call->child_count; i++) {
		const struct syntax_node *argument = call->children[i];
		enum syntax_kind wanted = macro->signature->children[i]->kind;

		if (wanted != SYNTAX_NAME && (argument->kind != wanted || argument->child_count))
			return -1;
		score += wanted != SYNTAX_NAME;
	}
	return score;
}

static const struct macro *best_overload(const struct macro *macro, const struct syntax_node *call)
{
	const struct macro *best = NULL;
	int best_score = -1;

	for (; macro; macro = macro->overload) {
		int score = match(macro, call);

		if (score > best_score) {
			best = macro;
			best_score = score;
		}
	}
	return best;
}

static uint64_t mix(uint64_t bits)
{
	bits = (bits ^ (bits >> 31)) * 0x9e3779b97f4a7c15ULL;
	return bits ^ (bits >> 29);
}

static bool pass_variables(struct checker *checker, const struct macro_frame *frame)
{
	for (size_t i = 0; i < frame->call->child_count; i++) {
		const struct syntax_node *parameter = frame->macro->signature->children[i];
		struct local *local;

		if (!check_spend(checker, 1))
			return false;
		if (parameter->kind != SYNTAX_VARIABLE)
			continue;
		local = local_find(checker, frame->call->children[i]);
		if (!local)
			return false;
		checker->frame = frame;
		local_bind(checker, parameter->name, local);
		checker->frame = frame->caller;
	}
	return true;
}

static struct macro_frame frame_of(const struct macro *macro, const struct syntax_node *call,
				   const struct macro_frame *caller)
{
	return (struct macro_frame){ .macro = macro,
				     .call = call,
				     .caller = caller,
				     .identity = mix((caller ? caller->identity : 0) +
						     mix((uintptr_t)call)),
				     .depth = caller ? caller->depth + 1 : 1 };
}

struct node *call_library(struct checker *checker, const struct syntax_node *call,
			  struct node *const *values)
{
	struct unit *library = front_library(checker->front), *unit = checker->job->unit;
	const struct macro *macro = table_get_name(&library->macros, call->name);
	struct macro_frame frame = frame_of(macro, call, checker->frame);
	struct node **steps =
		arena_alloc(checker->arena, call->child_count + 1, sizeof(struct node *));
	struct c_scope *scope = checker->scope;
	size_t mark = scope_enter(checker);

	checker->frame = &frame;
	checker->job->unit = library;
	checker->scope = &library->scope;
	for (size_t i = 0; i < call->child_count; i++) {
		const struct syntax_node *parameter = macro->signature->children[i];

		steps[i] = local_assign(checker, local_declare(checker, parameter), parameter->name,
					values[i]);
	}
	steps[call->child_count] = check_value(checker, macro->body);
	checker->scope = scope;
	checker->job->unit = unit;
	checker->frame = frame.caller;
	scope_leave(checker, mark);
	return node_sequence(checker, steps, call->child_count + 1);
}

static struct node *expand(struct checker *checker, const struct macro *macro,
			   const struct syntax_node *call, bool is_used)
{
	struct macro_frame frame = frame_of(macro, call, checker->frame);
	size_t mark = scope_enter(checker);
	struct node *node = NULL;

	if (frame.depth > MAX_MACRO_DEPTH)
		return check_abort(checker,
				   "macro calls are nested more than %d deep; is %s recursive?",
				   MAX_MACRO_DEPTH, call->name);
	if (pass_variables(checker, &frame))
		node = check_in_frame(checker, &frame, macro->body, is_used);
	scope_leave(checker, mark);
	return node;
}

static void *fail_mismatch(struct checker *checker, const struct macro *macro)
{
	struct span span = macro->signature->span;

	return check_fail(
		checker, checker->span,
		"this call does not fit the macro %.*s; pass a $variable for a $variable and "
		"a @map for a @map",
		(int)(span.end - span.start), span.source->text + span.start);
}

static struct node *check_unknown(struct checker *checker, const struct syntax_node *syntax)
{
	struct suggestion suggestion = { .wanted = syntax->name };
	bool is_call = syntax->kind == SYNTAX_CALL;
	const char *hint;

	/* It may name an argument of a site that is yet to come. */
	if (!is_call && !checker->site && !checker_is_timed(checker))
		return guess_argument(checker, syntax->name);
	if (checker->failed || checker->is_blind)
		return NULL;
	if (!is_call) {
		offer_argument_names(checker, &suggestion);
		suggestion_offer_keys(&suggestion, &checker->scope->constants);
		suggestion_offer_keys(&suggestion, &checker->scope->defines);
	}
	suggestion_offer_keys(&suggestion, &checker->job->unit->macros);
	builtin_offer_names(&suggestion);
	hint = suggestion_text(&suggestion, checker->arena);
	if (!is_call && checker->site)
		hint = arena_printf(
			checker->arena, ": %s has no such argument%s", checker->site->label,
			*hint ? hint : "; name it in the probe's list, or leave that probe out");
	return check_fail(checker, syntax->span, "unknown %s %s%s", is_call ? "function" : "name",
			  syntax->name, hint);
}

/* False if no parameter, definition or enumerator has the name. */
static bool check_defined_name(struct checker *checker, const char *name, bool is_used,
			       struct node **node)
{
	const struct syntax_node *argument = macro_argument(checker->frame, name);
	const struct syntax_node *definition =
		table_get_name(&checker->job->unit->definitions, name);
	const struct node *enumerator = table_get_name(&checker->scope->constants, name);

	if (argument)
		*node = check_in_frame(checker, checker->frame->caller, argument, is_used);
	else if (definition)
		*node = check_in_frame(checker, NULL, definition, is_used);
	else if (enumerator)
		*node = node_constant(checker, enumerator->type,
				      type_wrap(enumerator->type, enumerator->number));
	return argument || definition || enumerator;
}

struct node *check_name(struct checker *checker, const struct syntax_node *syntax, bool is_used)
{
	const struct macro *macros = table_get_name(&checker->job->unit->macros, syntax->name);
	const struct macro *macro = best_overload(macros, syntax);
	struct builtin_call call = { builtin_find(checker, syntax->name), syntax, syntax->children,
				     syntax->child_count };
	bool is_bare = syntax->kind == SYNTAX_NAME;
	struct node *node = NULL;

	if (is_bare && check_defined_name(checker, syntax->name, is_used, &node))
		return node;
	if (macro)
		return expand(checker, macro, syntax, is_used);
	/* An argument may be called `len` or `path`, but does not hide `pid`. */
	if (is_bare && (!call.entry || !(call.entry->flags & IS_BARE))) {
		if (check_argument_name(checker, syntax->name, &node))
			return node;
		if (call.entry && call.entry->check && !checker->site && !checker_is_timed(checker))
			return check_unknown(checker, syntax);
	}
	if (call.entry)
		return builtin_is_allowed(checker, &call) ? call.entry->check(checker, &call)
							  : NULL;
	return macros ? fail_mismatch(checker, macros) : check_unknown(checker, syntax);
}
