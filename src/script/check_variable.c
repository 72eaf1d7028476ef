/* Scratch variables, their scopes, and the widening that they share with maps. */
#include "script/checker.h"

struct binding {
	struct local *local;
	bool is_live;
	bool is_implicit; /* declared by an assignment */
};

const struct type *slot_read(struct checker *checker, struct slot *slot)
{
	slot->used_in_pass = checker->pass;
	if (slot->type)
		return slot->type;
	return checker->guesses ? &type_guess : check_postpone(checker);
}

void slot_widen(struct checker *checker, struct slot *slot, const struct type *type)
{
	if (slot->is_fixed || slot->type == type)
		return;
	checker->has_changed |= slot->used_in_pass == checker->pass;
	slot->type = type;
}

static bool constant_fits(const struct node *value, const struct type *type)
{
	bool is_negative = value->type->is_signed && (int64_t)value->number < 0;

	if (value->kind == NODE_BYTES)
		return value->length <= type->size;
	return type_wrap(type, value->number) == value->number &&
	       is_negative == (type->is_signed && (int64_t)value->number < 0);
}

static bool is_integer_constant(const struct node *value, const struct type *type)
{
	return value->kind == NODE_CONSTANT && value->type->kind == TYPE_INTEGER &&
	       type->kind == TYPE_INTEGER && !type_is_weak(type);
}

struct node *slot_store(struct checker *checker, struct slot *slot, struct node *value,
			const char *what)
{
	const struct type *type;

	if (!value)
		return NULL;
	type = slot->type ? type_merge(checker->front, slot->type, value->type) : value->type;
	if (!type && slot->was_guessed)
		return check_fail(checker, value->span,
				  "%s is read by a clause that was loaded before this file, and "
				  "there it is of type %s, not %s; "
				  "give the argument's type in the probe's list, as in (name:str), "
				  "or name the file",
				  what, check_describe(checker, slot->type),
				  check_describe(checker, value->type));
	if (!type)
		return check_fail(checker, value->span, "%s is of type %s, but this is of type %s",
				  what, check_describe(checker, slot->type),
				  check_describe(checker, value->type));
	if (!slot->type || !is_integer_constant(value, slot->type) ||
	    !constant_fits(value, slot->type))
		slot_widen(checker, slot, type);
	return node_convert(checker, value, slot_read(checker, slot));
}

static struct binding *find_binding(struct checker *checker, const char *name)
{
	uint64_t identity = checker->frame ? checker->frame->identity : 0;
	struct table_entry *entry;

	checker->key.length = 0;
	buffer_add(&checker->key, &identity, sizeof(identity));
	buffer_add_text(&checker->key, name);
	entry = table_intern(&checker->bindings, checker->key.data, checker->key.length);
	if (!entry->value)
		entry->value = arena_new(checker->arena, struct binding);
	return entry->value;
}

/* A local lasts through the passes, and has a new variable in each. */
static struct local *revive(struct checker *checker, struct table_entry *entry)
{
	struct local *local;

	if (!entry->value)
		entry->value = arena_new(checker->lasting, struct local);
	local = entry->value;
	if (local->made_in_pass != checker->pass) {
		local->made_in_pass = checker->pass;
		local->variable = variable_new(checker, TYPE_INT64);
		vec_push(&checker->locals, local);
	}
	return local;
}

void local_bind(struct checker *checker, const char *name, struct local *local)
{
	struct binding *binding = find_binding(checker, name);

	*binding = (struct binding){ .local = local, .is_live = true };
	vec_push(&checker->live_bindings, binding);
}

size_t scope_enter(struct checker *checker)
{
	return checker->live_bindings.count;
}

void scope_leave(struct checker *checker, size_t mark)
{
	while (checker->live_bindings.count > mark)
		checker->live_bindings.items[--checker->live_bindings.count]->is_live = false;
}

void variables_begin(struct checker *checker)
{
	checker->job->handler.variables.count = checker->locals.count = 0;
	table_for_each(entry, &checker->job->hoisted)
		revive(checker, entry);
}

struct node *variables_end(struct checker *checker)
{
	struct table *hoisted = &checker->job->hoisted;
	struct node **clears =
		arena_alloc(checker->arena, hoisted->entries.count, sizeof(struct node *));
	size_t count = 0;

	table_for_each(entry, hoisted)
		clears[count++] = node_clear(checker, revive(checker, entry)->variable);
	vec_for_each(local, &checker->locals) {
		if ((*local)->slot.type)
			(*local)->variable->type = (*local)->slot.type;
	}
	checker->live_bindings.count = 0;
	table_free(&checker->bindings);
	table_free(&checker->formatted);
	return node_of(checker, NODE_BLOCK, &type_void, clears, count);
}

static struct local *lookup(struct checker *checker, const char *name)
{
	struct binding *binding = find_binding(checker, name);
	struct table *hoisted = &checker->job->hoisted;

	if (binding->is_live)
		return binding->local;
	if (checker->frame || !table_get_name(hoisted, name))
		return NULL;
	return revive(checker, table_intern(hoisted, name, strlen(name)));
}

static void *fail_undefined(struct checker *checker, const struct syntax_node *name)
{
	struct suggestion suggestion = { .wanted = name->name };

	if (checker->failed)
		return NULL;
	table_for_each(entry, &checker->bindings) {
		if (((const struct binding *)entry->value)->is_live)
			suggestion_offer(&suggestion, (const char *)entry->key + sizeof(uint64_t));
	}
	return check_fail(checker, name->span, "%s is not defined here%s", name->name,
			  suggestion.best  ? suggestion_text(&suggestion, checker->arena)
			  : checker->frame ? "; a macro sees only the variables passed to it"
					   : "; assign to it first");
}

/* Before variables had scopes, scripts assigned in both arms of an `if` and read after it. */
struct local *local_find(struct checker *checker, const struct syntax_node *name)
{
	struct local *local = lookup(checker, name->name);

	if (local)
		return local;
	if (checker->frame || !find_binding(checker, name->name)->is_implicit)
		return fail_undefined(checker, name);
	front_warn(checker->front, name->span,
		   "this variable is used outside the block that assigns it; declare it earlier "
		   "with let");
	checker->has_changed = true;
	return revive(checker,
		      table_intern(&checker->job->hoisted, name->name, strlen(name->name)));
}

struct local *local_declare(struct checker *checker, const struct syntax_node *name)
{
	uint64_t key[] = { (uintptr_t)name, checker->frame ? checker->frame->identity : 0 };
	struct local *local;

	if (find_binding(checker, name->name)->is_live)
		return check_fail(checker, name->span, "%s is already declared", name->name);
	local = revive(checker, table_intern(&checker->job->locals, key, sizeof(key)));
	local_bind(checker, name->name, local);
	return local;
}

static struct node *local_read(struct checker *checker, struct local *local)
{
	struct node model = { .kind = NODE_VARIABLE };

	if (!local)
		return NULL;
	model.type = slot_read(checker, &local->slot);
	model.variable = local->variable;
	return node_new(checker, model, NULL, 0);
}

struct node *local_assign(struct checker *checker, struct local *local, const char *name,
			  struct node *value)
{
	const struct type *type = local ? local->slot.type : NULL;

	if (!local || !value)
		return NULL;
	if (local->slot.is_fixed &&
	    (is_integer_constant(value, type) ||
	     (value->kind == NODE_BYTES && type_is_blob(type))) &&
	    !constant_fits(value, type))
		return check_fail(checker, value->span,
				  "this does not fit in %s, which is of type %s", name,
				  check_describe(checker, type));
	return node_assign(checker, local->variable,
			   slot_store(checker, &local->slot, value, name));
}

struct node *check_variable(struct checker *checker, const struct syntax_node *syntax)
{
	return local_read(checker, local_find(checker, syntax));
}

static bool declare_type(struct checker *checker, struct local *local, const struct type *type)
{
	if (!local || !type)
		return false;
	if (type_is_incomplete(type) || type->size > MAX_BLOB_CAPACITY ||
	    type_parts(type) > MAX_VALUE_PARTS)
		return check_fail(checker, checker->span, "a variable cannot be of this type");
	/* `string` without a length grows like any other. */
	local->slot.is_fixed = !type_is_blob(type) || type->size;
	if (local->slot.is_fixed || !local->slot.type)
		local->slot.type = type;
	return true;
}

struct node *check_let(struct checker *checker, const struct syntax_node *syntax)
{
	const struct syntax_node *name = syntax->children[0],
				 *last = syntax->children[syntax->child_count - 1];
	bool has_type = syntax->child_count > 1 && syntax->children[1]->kind == SYNTAX_TYPE;
	bool has_value = syntax->child_count > 1U + has_type;
	const struct type *type = has_type ? check_type(checker, syntax->children[1]) : NULL;
	struct node *value = has_value ? check_value(checker, last) : NULL;
	struct local *local = local_declare(checker, name);

	if (!local || (has_type && !declare_type(checker, local, type)))
		return NULL;
	return has_value ? local_assign(checker, local, name->name, value)
			 : node_clear(checker, local->variable);
}

struct node *check_variable_assignment(struct checker *checker, const struct syntax_node *syntax)
{
	const struct syntax_node *name = syntax->children[0];
	struct node *value = check_value(checker, syntax->children[1]);
	struct local *local = lookup(checker, name->name);

	if (!local) {
		local = local_declare(checker, name);
		find_binding(checker, name->name)->is_implicit = true;
	}
	return local_assign(checker, local, name->name, value);
}

struct node *check_update_operand(struct checker *checker, const struct syntax_node *syntax)
{
	if (syntax->kind == SYNTAX_STEP)
		return node_literal(checker, 1, false);
	return check_value(checker, syntax->children[1]);
}

struct node *check_variable_update(struct checker *checker, const struct syntax_node *syntax,
				   bool is_used)
{
	const struct syntax_node *name = syntax->children[0];
	struct local *local = local_find(checker, name);
	struct node *old = local_read(checker, local), *hold = NULL, *value, *assignment;
	bool is_step = syntax->kind == SYNTAX_STEP;

	if (is_used && is_step && syntax->number)
		hold = node_hold(checker, &old);
	value = apply_operator(checker, syntax->operation, old,
			       check_update_operand(checker, syntax));
	/* ++ and -- wrap in the variable's own type, but -- makes it signed. */
	if (value && is_step && old->type->kind == TYPE_INTEGER &&
	    (syntax->operation == OP_ADD || (old->type->is_signed && !type_is_weak(old->type))))
		value = node_convert(checker, value, old->type);
	assignment = local_assign(checker, local, name->name, value);
	if (!is_used || !is_step)
		return assignment;
	if (syntax->number)
		return node_sequence(checker, CHILDREN(hold, assignment, old));
	return node_sequence(checker, CHILDREN(assignment, local_read(checker, local)));
}
