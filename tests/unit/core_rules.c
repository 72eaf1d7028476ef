#include "core_rules.h"

#include "script/buckets.h"

#define REQUIRE(condition)                 \
	do {                               \
		if (!(condition))          \
			return #condition; \
	} while (0)

static bool alike(const struct type *a, const struct type *b)
{
	if (a->kind != b->kind || a->size != b->size || a->is_signed != b->is_signed)
		return false;
	if (!type_is_tuple(a))
		return true;
	for (size_t i = 0; i < a->member_count && a->member_count == b->member_count; i++) {
		if (!alike(a->members[i].type, b->members[i].type))
			return false;
	}
	return a->member_count == b->member_count;
}

static bool converts(const struct type *from, const struct type *to)
{
	if (type_is_scalar(to) && from->kind == TYPE_ARRAY)
		return from->size == to->size;
	if (type_is_scalar(to))
		return type_is_scalar(from) || (from->kind == TYPE_STRING && to->kind == TYPE_BOOL);
	if (type_is_blob(to))
		return type_is_blob(from) || from->kind == TYPE_ARRAY ||
		       (to->kind == TYPE_INET && from->size == 4);
	if (!type_is_tuple(to))
		return from->size == to->size || from->kind == TYPE_STRING;
	for (size_t i = 0; i < to->member_count && from->member_count == to->member_count; i++) {
		if (!converts(from->members[i].type, to->members[i].type))
			return false;
	}
	return from->kind == to->kind && from->member_count == to->member_count;
}

static const char *check_binary(const struct node *node)
{
	const struct type *left = node->children[0]->type, *right = node->children[1]->type;

	if (node->operation == OP_SHIFT_LEFT || node->operation == OP_SHIFT_RIGHT)
		REQUIRE(right->kind == TYPE_INTEGER);
	else if (left->kind == TYPE_ARRAY)
		REQUIRE(right->kind == TYPE_ARRAY && left->size == right->size);
	else
		REQUIRE(type_is_blob(left) ? left->kind == right->kind : alike(left, right));
	if (node->operation < OP_EQUAL)
		REQUIRE(left->kind == TYPE_INTEGER && alike(left, node->type));
	else
		REQUIRE(node->type->kind == TYPE_BOOL);
	if (node->operation > OP_NOT_EQUAL)
		REQUIRE(type_is_scalar(left));
	return NULL;
}

static const char *check_map_node(const struct script *script, const struct node *node)
{
	const struct map *map = node->map;
	bool has_value = node->kind >= NODE_MAP_SET && node->kind <= NODE_MAP_SAMPLE;

	REQUIRE(map->index < script->maps.count && script->maps.items[map->index] == map);
	if (node->kind == NODE_MAP_LENGTH)
		return NULL;
	if (node->kind == NODE_FOR_MAP) {
		REQUIRE(map->key && alike(node->variable->type->members[0].type, map->key));
		REQUIRE(alike(node->variable->type->members[1].type, map->value));
		return NULL;
	}
	REQUIRE(node->child_count == (size_t)has_value + !!map->key);
	REQUIRE(!map->key || alike(node->children[has_value]->type, map->key));
	REQUIRE(!has_value || alike(node->children[0]->type, map->value));
	REQUIRE(!has_value || (node->kind == NODE_MAP_SAMPLE) == (map->kind != MAP_PLAIN));
	if (node->kind == NODE_MAP_GET)
		REQUIRE(map->kind < MAP_STATS ? alike(node->type, map->value)
					      : node->type->size == aggregation_size(map));
	if (node->kind == NODE_MAP_UPDATE || node->kind == NODE_MAP_SAMPLE)
		REQUIRE(map->value->kind == TYPE_INTEGER && map->value->size == 8);
	return NULL;
}

static const char *check_types(const struct script *script, const struct node *node)
{
	struct node *const *children = node->children;
	size_t count = node->child_count;
	bool is_void = node->type->kind == TYPE_VOID;

	switch (node->kind) {
	case NODE_VARIABLE:
		REQUIRE(alike(node->type, node->variable->type));
		return NULL;
	case NODE_ASSIGN:
		REQUIRE(!count || alike(children[0]->type, node->variable->type));
		return NULL;
	case NODE_CONVERT:
		REQUIRE(converts(children[0]->type, node->type));
		return NULL;
	case NODE_BINARY:
		return check_binary(node);
	case NODE_TUPLE:
		for (size_t i = 0; i < count; i++)
			REQUIRE(alike(children[i]->type, node->type->members[i].type));
		return NULL;
	case NODE_BLOCK:
		REQUIRE(is_void || (count && alike(children[count - 1]->type, node->type)));
		return NULL;
	case NODE_IF:
		REQUIRE(children[0]->type->kind == TYPE_BOOL);
		REQUIRE(is_void || (count == 3 && alike(children[1]->type, node->type) &&
				    alike(children[2]->type, node->type)));
		return NULL;
	case NODE_ACTION:
		REQUIRE(node->action->index < script->actions.count);
		REQUIRE(script->actions.items[node->action->index] == node->action);
		REQUIRE(!node->action->map || node->action->map->value ||
			node->action->map->is_pending);
		return NULL;
	default:
		return node->map ? check_map_node(script, node) : NULL;
	}
}

static const char *check_tree(const struct script *script, const struct handler *handler,
			      const struct node *node)
{
	const char *broken = NULL;

	REQUIRE(node && node->type && node->span.source);
	REQUIRE(!type_is_blob(node->type) || node->type->size <= MAX_BLOB_CAPACITY);
	REQUIRE(node->kind != NODE_LOAD || node->type->size <= MAX_BLOB_CAPACITY);
	if (node->variable) {
		REQUIRE(node->variable->index < handler->variables.count);
		REQUIRE(handler->variables.items[node->variable->index] == node->variable);
	}
	if (node->kind == NODE_ARGUMENT) {
		REQUIRE(handler->sites.count);
		vec_for_each(site, &handler->sites)
			REQUIRE(node->number < (*site)->argument_count);
	}
	for (size_t i = 0; i < node->child_count && !broken; i++)
		broken = check_tree(script, handler, node->children[i]);
	return broken ? broken : check_types(script, node);
}

const char *core_broken_rule(const struct script *script)
{
	const char *broken = NULL;

	for (size_t i = 0; i < script->handlers.count && !broken; i++) {
		const struct handler *handler = script->handlers.items[i];

		if (handler->predicate)
			broken = check_tree(script, handler, handler->predicate);
		if (!broken)
			broken = check_tree(script, handler, handler->body);
	}
	return broken;
}
