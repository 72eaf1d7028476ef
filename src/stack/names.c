#include "stack/names.h"

#include <string.h>

#include "base/demangle.h"
#include "stack/lines.h"
#include "stack/perf_map.h"
#include "stack/python_file.h"

/* Stacks are never freed, so past this a new one keeps only its innermost frame. */
#define STACK_MEMORY_LIMIT (512UL << 20)

struct known_stack {
	const struct stack *stack;
	bool has_generated_code; /* whose names can change */
};

/* What one word stands for: a function, after those inlined into it. */
struct known_frames {
	size_t count;
	struct frame frames[];
};

struct names {
	struct catalog *catalog;
	bool with_lines, keeps_mangling;
	struct table stacks;	/* words to struct known_stack */
	struct table frames;	/* a word to struct known_frames */
	struct table spellings; /* a symbol's name, by address, to its spelling */
	struct table moved;	/* a word to its distance */
	VEC(struct frame) building;
	uint32_t stack_count;
	size_t memory;
	struct arena arena;
};

static const char *const end_texts[WALK_END_COUNT] = {
	[WALK_COMPLETE] = STACK_END_COMPLETE,
	[WALK_AT_LIMIT] = STACK_END_LIMIT,
	[WALK_NO_RULE] = "no unwind information",
	[WALK_NO_FILE] = "cannot read the file of the last frame",
	[WALK_UNSUPPORTED_RULE] = "unsupported unwind rule",
	[WALK_UNSUPPORTED_MACHINE] = "unsupported architecture",
	[WALK_LOST_REGISTER] = "a register that the next frame needs is lost",
	[WALK_NO_FRAME_POINTER] = "no frame pointer",
	[WALK_NOT_CODE] = "the next address is not in code",
	[WALK_CORRUPT] = "corrupt stack",
	[WALK_UNREADABLE] = "cannot read the stack",
	[WALK_PAST_SAMPLE] = "past the stack bytes that were kept",
	[WALK_LOST_RETURN] = "a return probe hides the caller",
	[WALK_BUSY] = "the process kept changing its mappings",
	[WALK_RING_FULL] = "unwind tables were not ready",
	[WALK_TABLES_FULL] = "too many files or unwind rules",
	[WALK_WITHOUT_PYTHON] = "Python frames are missing",
	[WALK_MEMORY_FULL] = "too many distinct stacks",
};

struct names *names_new(struct catalog *catalog, bool with_lines)
{
	struct names *names = xcalloc(1, sizeof(*names));

	names->catalog = catalog;
	names->with_lines = with_lines;
	return names;
}

void names_free(struct names *names)
{
	if (!names)
		return;
	table_free(&names->stacks);
	table_free(&names->frames);
	table_free(&names->spellings);
	table_free(&names->moved);
	vec_free(&names->building);
	arena_free(&names->arena);
	free(names);
}

void names_keep_mangling(struct names *names)
{
	names->keeps_mangling = true;
}

void names_note_moved(struct names *names, uint64_t frame, uint32_t distance)
{
	table_intern(&names->moved, &frame, sizeof(frame))->value = (void *)(uintptr_t)distance;
}

static const char *spell(struct names *names, const char *name)
{
	struct table_entry *entry = table_intern(&names->spellings, &name, sizeof(name));

	if (!entry->value) {
		char *spelling = names->keeps_mangling ? NULL : demangle(name, true);

		entry->value = spelling ? arena_strdup(&names->arena, spelling) : (char *)name;
		free(spelling);
	}
	return entry->value;
}

const char *names_spell(struct names *names, const struct symbol *symbol)
{
	return spell(names, symbol->name);
}

/* Gives the outermost place to `frame`, and adds a frame for each of the others. */
static void add_inlined(struct names *names, struct code *code, uint64_t address,
			struct frame *frame)
{
	struct source_places places = { 0 };

	if (!code->lines && code_is_intact(code))
		code->lines = lines_new(code->image);
	if (code->lines)
		lines_at(code->lines, address, &places);
	vec_for_each(place, &places) {
		frame->source = place->path;
		frame->line = place->line;
		if (place == vec_last(&places))
			break;
		vec_push(&names->building, *frame);
		vec_last(&names->building)->function =
			place->function ? spell(names, place->function) : NULL;
		vec_last(&names->building)->function_offset = 0;
		vec_last(&names->building)->is_inlined = true;
	}
	vec_free(&places);
}

static void name_word(struct names *names, struct code *code, uint64_t word)
{
	struct frame frame = { .file = code ? code->path : NULL,
			       .offset = word & FRAME_OFFSET_MASK };
	struct image *image = code ? code_image(names->catalog, code) : NULL;
	uint64_t before = !(word & FRAME_IS_EXACT), address;

	if (code && code->perf_map) {
		frame.function = perf_map_name(code->perf_map, frame.offset - before, &address);
		frame.function_offset = frame.function ? frame.offset - address : 0;
	} else if (image && image_address_of(image, frame.offset - before, &address)) {
		const struct symbol *symbol = image_function_at(image, address);

		frame.build_id = image->build_id;
		frame.build_id_size = image->build_id_size > UINT8_MAX ? 0 : image->build_id_size;
		if (symbol) {
			frame.function = names_spell(names, symbol);
			frame.function_offset = address + before - symbol->address;
		}
		if (names->with_lines)
			add_inlined(names, code, address, &frame);
	}
	vec_push(&names->building, frame);
}

static void add_file_frames(struct names *names, struct code *code, uint64_t word)
{
	struct table_entry *entry = table_intern(&names->frames, &word, sizeof(word));
	struct known_frames *known = entry->value;
	size_t first = names->building.count, size;

	if (known) {
		for (size_t i = 0; i < known->count; i++)
			vec_push(&names->building, known->frames[i]);
		return;
	}
	name_word(names, code, word);
	size = (names->building.count - first) * sizeof(struct frame);
	entry->value = known = arena_alloc(&names->arena, 1, sizeof(*known) + size);
	known->count = names->building.count - first;
	memcpy(known->frames, &names->building.items[first], size);
}

/* Returns whether there is generated code among the frames. */
static bool build_frames(struct names *names, const uint64_t *words, size_t count)
{
	struct perf_map *refreshed = NULL;
	uint64_t moved = 0;
	size_t first = 0;

	names->building.count = 0;
	for (size_t i = 1; i < count; i++) {
		struct code *code = names->catalog->by_id[frame_id(words[i])];

		if (frame_id(words[i]) == FRAME_ID_ADDRESS) {
			for (; first < names->building.count; first++)
				names->building.items[first].address = words[i] - moved;
			continue;
		}
		first = names->building.count;
		moved = i == 1 ? (uintptr_t)table_get(&names->moved, &words[1], sizeof(*words)) : 0;
		if (frame_id(words[i]) == FRAME_ID_PYTHON_LINE) {
			vec_push(&names->building,
				 names->catalog->python_frames.items[words[i] & FRAME_OFFSET_MASK]);
			continue;
		}
		if (!code || !code->perf_map) {
			add_file_frames(names, code, words[i] - moved);
			continue;
		}
		if (code->perf_map != refreshed)
			perf_map_refresh(code->perf_map);
		refreshed = code->perf_map;
		name_word(names, code, words[i]);
	}
	return refreshed;
}

static bool has_these_names(const struct stack *stack, const struct frame *frames)
{
	for (size_t i = 0; i < stack->frame_count; i++)
		if (stack->frames[i].function != frames[i].function)
			return false;
	return true;
}

const struct stack *names_recall(struct names *names, const uint64_t *words, size_t count)
{
	const struct known_stack *known = table_get(&names->stacks, words, count * sizeof(*words));

	return known && !known->has_generated_code ? known->stack : NULL;
}

/* Once the interpreter's loop is past its first instruction, it is running some Python frame. */
static bool lacks_python(const struct frame *frames, size_t count)
{
	bool has_loop = false;

	for (size_t i = 0; i < count; i++) {
		if (frames[i].is_python)
			return false;
		has_loop |= is_python_loop(frames[i].function) && (i || frames[i].function_offset);
	}
	return has_loop;
}

static const struct stack *keep_built(struct names *names, uint64_t end)
{
	struct stack *stack = arena_new(&names->arena, struct stack);
	size_t size = names->building.count * sizeof(struct frame);
	struct frame *frames = arena_alloc(&names->arena, 1, size + 1);

	if (size)
		memcpy(frames, names->building.items, size);
	if (end == WALK_COMPLETE && lacks_python(frames, names->building.count))
		end = WALK_WITHOUT_PYTHON;
	stack->index = names->stack_count++;
	stack->frames = frames;
	stack->frame_count = names->building.count;
	stack->end =
		end < WALK_END_COUNT && end_texts[end] ? end_texts[end] : end_texts[WALK_CORRUPT];
	names->memory += sizeof(*stack) + size + size / 4;
	return stack;
}

const struct stack *names_stack(struct names *names, uint64_t *words, size_t count)
{
	struct known_stack *known;

	for (size_t i = 1; i < count; i++) {
		const struct code *code = names->catalog->by_id[frame_id(words[i])];

		if (code)
			words[i] += frame_make(code->id, 0) - frame_make(frame_id(words[i]), 0);
	}
	known = table_get(&names->stacks, words, count * sizeof(*words));
	if (!known && names->memory > STACK_MEMORY_LIMIT && count > 2) {
		words[0] = WALK_MEMORY_FULL;
		count = 2;
		known = table_get(&names->stacks, words, count * sizeof(*words));
	}
	if (known && !known->has_generated_code)
		return known->stack;
	if (!known) {
		known = arena_new(&names->arena, struct known_stack);
		table_intern(&names->stacks, words, count * sizeof(*words))->value = known;
	}
	known->has_generated_code = build_frames(names, words, count);
	if (!known->stack || !has_these_names(known->stack, names->building.items))
		known->stack = keep_built(names, words[0]);
	return known->stack;
}
