/* The arguments of a site: argN, their own names, `args` and `retval`. */
#include "script/builtins.h"
#include "script/parser.h"
#include "target/probe_spec.h"

/* PREFIX followed by a small number. */
static bool is_numbered(const char *name, const char *prefix, uint64_t *index)
{
	size_t length = strlen(prefix), digits;

	if (strncmp(name, prefix, length) != 0)
		return false;
	digits = strspn(name + length, "0123456789");
	*index = strtoull(name + length, NULL, 10);
	return digits && digits <= 3 && !name[length + digits] &&
	       (digits == 1 || name[length] != '0');
}

static struct c_scope *site_scope(struct checker *checker)
{
	struct script_front *front = checker->front;
	const void *key[] = { checker->site->c_definitions, checker->scope->arch };
	struct table_entry *entry = table_intern(&front->site_scopes, key, sizeof(key));
	struct c_scope *scope = entry->value;
	struct error err;

	if (scope)
		return scope;
	scope = entry->value = arena_new(&front->arena, struct c_scope);
	scope->arch = checker->scope->arch;
	if (key[0] && parse_site_definitions(front, scope, key[0], &err))
		front_warn(front, checker->span,
			   arena_printf(checker->arena, "some types could not be read: %.*s",
					(int)strcspn(err.message, "\n"), err.message));
	return scope;
}

const struct type *complete_from_site(struct checker *checker, const struct type *type)
{
	const struct type *found;

	if (type->kind != TYPE_STRUCT || !type_is_incomplete(type) || !type->name)
		return type;
	found = table_get_name(&checker->scope->tags, type->name);
	if ((!found || type_is_incomplete(found)) && checker->site)
		found = table_get_name(&site_scope(checker)->tags, type->name);
	return found && found->kind == TYPE_STRUCT ? found : type;
}

/* NULL if the argument has none, or one that cannot be read as C. */
static const struct type *declared_type(struct checker *checker, const struct argument *argument)
{
	const struct type *type;
	struct c_scope *scope;
	struct error err;

	if (!argument->c_type)
		return NULL;
	scope = site_scope(checker);
	type = table_get_name(&scope->typedefs, argument->c_type);
	if (!type && parse_site_type(checker->front, scope, argument->c_type, &type, &err))
		type = &type_void;
	table_set_name(&scope->typedefs, argument->c_type, type);
	return type;
}

/* A narrow integer is widened at once, so that sums and products of arguments do not wrap. */
static struct node *read_operand(struct checker *checker, struct node model,
				 const struct argument *argument)
{
	const struct operand *operand = &argument->operand;
	struct node *node;

	if (operand->kind == OPERAND_UNAVAILABLE && !checker_is_internal(checker) &&
	    !checker->is_dead)
		return check_fail(checker, checker->span, "this cannot be read at %s: %s",
				  checker->site->label,
				  operand->unavailable ? operand->unavailable
						       : "it is unavailable");
	if (operand->is_float && (operand->size == 4 || operand->size == 8))
		model.type = operand->size == 4 ? &type_float : &type_double;
	else if (operand->size == 1 || operand->size == 2 || operand->size == 4 ||
		 operand->size == 8)
		model.type = type_integer(operand->size, operand->is_signed);
	else
		model.type = TYPE_INT64;
	node = node_new(checker, model, NULL, 0);
	if (model.type->kind == TYPE_INTEGER && model.type->size < 8)
		return node_convert(checker, node, TYPE_INT64);
	return node;
}

static bool has_arguments(struct checker *checker)
{
	if (checker_is_timed(checker))
		return check_fail(checker, checker->span,
				  "BEGIN, END and interval have no arguments");
	if (checker->site && checker->site->kind == SITE_RETURN && !checker->site->argument_count)
		return check_fail(checker, checker->span,
				  "arguments are gone when a function returns; keep them in a map "
				  "from a uprobe");
	return true;
}

static struct node *raw_argument(struct checker *checker, uint64_t index)
{
	struct node model = { .kind = NODE_ARGUMENT, .type = &type_guess, .number = index };
	const struct site *site = checker->site;

	if (!has_arguments(checker))
		return NULL;
	if (!site && index >= MAX_ARGUMENTS)
		return check_fail(checker, checker->span, "a probe has at most %d arguments",
				  MAX_ARGUMENTS);
	if (!site)
		return node_new(checker, model, NULL, 0);
	if (index >= site->argument_count)
		return check_fail(checker, checker->span,
				  "%s has %zu argument%s, counted from arg0", site->label,
				  site->argument_count, site->argument_count == 1 ? "" : "s");
	return read_operand(checker, model, &site->arguments[index]);
}

static struct node *with_declared_type(struct checker *checker, struct node *raw,
				       const struct argument *argument)
{
	const struct type *type;

	if (!raw || raw->type->kind != TYPE_INTEGER ||
	    (checker_is_internal(checker) && !checker->site->c_definitions))
		return raw;
	type = declared_type(checker, argument);
	if (type &&
	    (type->kind == TYPE_POINTER ||
	     (!checker_is_internal(checker) && (type->kind == TYPE_BOOL || type->enumerators))))
		return node_convert(checker, raw, type);
	return raw;
}

static struct node *read_formatted_blob(struct checker *checker, struct node *raw,
					const struct argument *argument)
{
	enum type_kind kind = argument->format == FORMAT_STRING ? TYPE_STRING : TYPE_BUFFER;
	struct node *address = as_address(checker, raw), *length;

	if (argument->length_argument >= 0)
		length = raw_argument(checker, argument->length_argument);
	else if (argument->length || kind == TYPE_BUFFER)
		length = node_literal(checker, argument->length, false);
	else
		return read_blob(checker, BUILTIN_STRING, kind, address, false, NULL);
	return read_blob(checker, BUILTIN_BYTES, kind, address, true, length);
}

static struct node *in_format(struct checker *checker, struct node *raw,
			      const struct argument *argument)
{
	struct node *blob;

	switch (argument->format) {
	case FORMAT_STRING:
	case FORMAT_BYTES:
		blob = read_formatted_blob(checker, raw, argument);
		if (blob)
			table_intern(&checker->formatted, (const void *)&blob,
				     sizeof(struct node *))
				->value = with_declared_type(checker, raw, argument);
		return blob;
	case FORMAT_SYMBOL:
		return symbol_at(checker, raw);
	default:
		return with_declared_type(checker, raw, argument);
	}
}

struct node *without_format(struct checker *checker, struct node *node)
{
	struct node *raw = NULL;

	if (node && node->kind == NODE_CALL && type_is_blob(node->type))
		raw = table_get(&checker->formatted, (const void *)&node, sizeof(struct node *));
	return raw ? raw : node;
}

static struct node *formatted_argument(struct checker *checker, uint64_t index)
{
	struct node *raw = raw_argument(checker, index);

	return raw && checker->site ? in_format(checker, raw, &checker->site->arguments[index])
				    : raw;
}

static bool find_named(const struct site *site, const char *name, uint64_t *index)
{
	for (*index = 0; site && *index < site->argument_count; ++*index) {
		if (site->arguments[*index].name && !strcmp(site->arguments[*index].name, name))
			return true;
	}
	return false;
}

bool check_argument_name(struct checker *checker, const char *name, struct node **node)
{
	bool is_internal = checker_is_internal(checker);
	uint64_t index;

	if (is_numbered(name, is_internal ? "__arg" : "arg", &index))
		*node = raw_argument(checker, index);
	else if (is_numbered(name, "arg", &index) || find_named(checker->site, name, &index))
		*node = formatted_argument(checker, index);
	else if (is_numbered(name, "sarg", &index))
		*node = read_stack_argument(checker, index);
	else
		return false;
	return true;
}

void offer_argument_names(struct checker *checker, struct suggestion *suggestion)
{
	for (size_t i = 0; checker->site && i < checker->site->argument_count; i++) {
		if (checker->site->arguments[i].name)
			suggestion_offer(suggestion, checker->site->arguments[i].name);
	}
}

static bool has_site(struct checker *checker)
{
	if (!has_arguments(checker))
		return false;
	checker->is_blind |= !checker->site;
	return checker->site;
}

/* What the clause's probes say of the argument in their lists, if they give it a type. */
static bool find_listed(struct checker *checker, const char *name, struct argument *argument)
{
	struct probe_spec spec;
	struct error err;

	check_spend(checker, checker->front->probes.count / 64);
	vec_for_each(probe, &checker->front->probes) {
		if (probe->clause != checker->job->handler.clause ||
		    !check_spend(checker, strlen(probe->text) / 16) ||
		    probe_spec_parse(probe->text, &spec, checker->arena, &err))
			continue;
		for (size_t i = 0; i < spec.arguments.count; i++) {
			const struct argument_spec *item = &spec.arguments.items[i];

			if (!item->type || !item->name || strcmp(item->name, name) != 0)
				continue;
			*argument =
				(struct argument){ .format = item->type->format,
						   .length = item->length,
						   .length_argument = item->length_name ? 0 : -1 };
			return true;
		}
	}
	return false;
}

struct node *guess_argument(struct checker *checker, const char *name)
{
	struct argument argument;
	struct node *raw;

	checker->is_blind = true;
	if (checker_is_internal(checker))
		return NULL;
	raw = node_of(checker, NODE_ARGUMENT, &type_guess, NULL, 0);
	return find_listed(checker, name, &argument) ? in_format(checker, raw, &argument) : raw;
}

struct node *check_args_member(struct checker *checker, const char *name)
{
	struct suggestion suggestion = { .wanted = name };
	uint64_t index;

	if (!has_arguments(checker))
		return NULL;
	if (!checker->site)
		return guess_argument(checker, name);
	if (find_named(checker->site, name, &index) || is_numbered(name, "arg", &index))
		return formatted_argument(checker, index);
	offer_argument_names(checker, &suggestion);
	return check_fail(checker, checker->span, "%s has no argument called %s%s",
			  checker->site->label, name,
			  suggestion.best ? suggestion_text(&suggestion, checker->arena)
					  : "; `sdtrace list -v` shows the names, which a function "
					    "has only with debug information");
}

struct node *builtin_args(struct checker *checker, const struct builtin_call *call)
{
	struct node *values[MAX_ARGUMENTS];
	const char *names[MAX_ARGUMENTS];
	size_t count = 0;

	(void)call;
	if (!has_site(checker))
		return NULL;
	for (; count < site_declared_count(checker->site) && count < MAX_ARGUMENTS; count++) {
		const char *name = checker->site->arguments[count].name;

		values[count] = formatted_argument(checker, count);
		names[count] = name ? name : "";
	}
	return make_tuple(checker, values, names, count);
}

struct node *builtin_retval(struct checker *checker, const struct builtin_call *call)
{
	struct node model = { .kind = NODE_RETVAL, .type = &type_guess };
	const struct site *site = checker->site;
	struct node *raw;

	if (checker_is_timed(checker) || (site && site->kind != SITE_RETURN))
		return check_fail(checker, checker->span, "retval is known only in a uretprobe");
	if (!site)
		return node_new(checker, model, NULL, 0);
	raw = read_operand(checker, model, &site->retval);
	return raw && checker_is_internal(checker) && !call->entry->code
		       ? in_format(checker, raw, &site->retval)
		       : raw;
}

static bool is_mentioned(const struct script_front *front, const char *name)
{
	return name && table_get_name(&front->mentioned, name);
}

static void add_text(struct buffer *key, const char *text)
{
	buffer_add_text(key, text ? text : "");
	buffer_add_byte(key, 0);
}

static void add_argument(struct buffer *key, size_t index, const struct argument *argument)
{
	const struct operand *operand = &argument->operand;
	uint32_t traits[] = { index,
			      operand->kind == OPERAND_UNAVAILABLE,
			      operand->size,
			      operand->is_signed,
			      operand->is_float,
			      argument->format,
			      (uint8_t)argument->length_argument,
			      argument->length };

	buffer_add(key, traits, sizeof(traits));
}

/* Only what the script mentions counts, or a wildcard would get a handler for each function. */
void site_key(const struct script_front *front, const struct site *site, struct buffer *key)
{
	static const char *const raw_names[MAX_ARGUMENTS] = {
		"__arg0", "__arg1", "__arg2", "__arg3", "__arg4",  "__arg5",
		"__arg6", "__arg7", "__arg8", "__arg9", "__arg10", "__arg11",
	};
	bool uses_args = is_mentioned(front, "args");
	bool by_image = is_mentioned(front, "uaddr");
	uintptr_t traits[] = { site->kind,
			       site->is_silent,
			       (uintptr_t)(site->image ? site->image->arch : NULL),
			       (uintptr_t)site->c_definitions,
			       (uintptr_t)(by_image ? site->image : NULL),
			       by_image && site->uses_trampoline };

	buffer_add(key, traits, sizeof(traits));
	if (site->kind == SITE_RETURN)
		add_argument(key, MAX_ARGUMENTS, &site->retval);
	for (size_t i = 0; i < site->argument_count && i < MAX_ARGUMENTS; i++) {
		const struct argument *argument = &site->arguments[i];
		bool by_name = uses_args || is_mentioned(front, argument->name);
		size_t length = (uint8_t)argument->length_argument;

		if (!by_name && !is_mentioned(front, raw_names[i]) &&
		    !is_mentioned(front, raw_names[i] + 2))
			continue;
		add_argument(key, i, argument);
		add_text(key, by_name ? argument->name : NULL);
		add_text(key, by_name || site->c_definitions ? argument->c_type : NULL);
		if (length < site->argument_count)
			add_argument(key, length, &site->arguments[length]);
	}
}
