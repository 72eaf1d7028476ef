#include "codegen/survey.h"

#include "codegen/layout.h"

static uint32_t fields_size(const struct action *action, bool of_blobs)
{
	uint32_t size = 0;

	for (size_t i = 0; i < action->field_count; i++)
		if (type_is_blob(action->fields[i]) == of_blobs)
			size += type_storage(action->fields[i]);
	return size;
}

uint32_t action_fixed_size(const struct action *action)
{
	return sizeof(struct action_header) +
	       (action_is_on_map(action) ? sizeof(struct map_action) : fields_size(action, false));
}

uint32_t action_size(const struct action *action)
{
	return action_fixed_size(action) + fields_size(action, true);
}

static void note_call(struct survey *survey, enum builtin builtin)
{
	survey->needs_context |= builtin == BUILTIN_STACK;
	if (builtin == BUILTIN_LOAD_BIAS)
		survey->fetches |= 1ULL << FETCH_LOAD_BIAS;
}

static void note_action(struct survey *survey, const struct action *action, bool in_loop)
{
	uint32_t size = action_size(action);

	survey->record_bytes += size;
	survey->repeats_actions |= in_loop;
	if (size > survey->largest_action)
		survey->largest_action = size;
}

static bool is_effect(const struct node *node)
{
	if (node->kind == NODE_CALL)
		return node->type->kind == TYPE_VOID || node->builtin == BUILTIN_WRITE;
	return node->kind == NODE_ASSIGN || node->kind == NODE_ACTION ||
	       (node->kind >= NODE_BREAK && node->kind <= NODE_RETURN) ||
	       (node->kind >= NODE_MAP_SET && node->kind <= NODE_MAP_DELETE);
}

static void add(struct survey *survey, const struct node *node, bool in_loop)
{
	survey->nodes++;
	survey->has_effects |= is_effect(node);
	switch (node->kind) {
	case NODE_ARGUMENT:
	case NODE_RETVAL:
		survey->fetches |= 1ULL << fetch_of(node);
		break;
	case NODE_REGISTER:
		survey->needs_context = true;
		break;
	case NODE_CALL:
		note_call(survey, node->builtin);
		break;
	case NODE_ACTION:
		note_action(survey, node->action, in_loop);
		break;
	case NODE_WHILE:
	case NODE_FOR_RANGE:
	case NODE_FOR_MAP:
	case NODE_MAP_LENGTH:
		survey->loops++;
		in_loop = true;
		break;
	case NODE_RETURN:
		survey->returns = true;
		break;
	case NODE_BREAK:
	case NODE_CONTINUE:
		survey->leaves_loop |= !in_loop;
		survey->jumps = true;
		break;
	default:
		break;
	}
	if (node->map)
		survey->maps[node->map->index / 64 % ARRAY_SIZE(survey->maps)] |=
			1ULL << node->map->index % 64;
	for (size_t i = 0; i < node->child_count; i++)
		add(survey, node->children[i], in_loop);
}

void survey_add(struct survey *survey, const struct node *node)
{
	if (node)
		add(survey, node, false);
}

void survey_add_handler(struct survey *survey, const struct handler *handler)
{
	survey_add(survey, handler->predicate);
	survey_add(survey, handler->body);
}

unsigned int survey_map_count(const struct survey *survey)
{
	unsigned int count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(survey->maps); i++)
		count += __builtin_popcountll(survey->maps[i]);
	return count;
}
