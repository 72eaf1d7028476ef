#include "stack/catalog.h"

#include "base/thread.h"
#include "stack/lines.h"
#include "stack/perf_map.h"

struct catalog *catalog_new(void)
{
	struct catalog *catalog = xcalloc(1, sizeof(*catalog));

	rule_set_init(&catalog->rules);
	return catalog;
}

void catalog_free(struct catalog *catalog)
{
	if (!catalog)
		return;
	vec_for_each(each, &catalog->codes) {
		struct code *code = *each;

		lines_free(code->lines);
		perf_map_free(code->perf_map);
		vec_free(&code->table.words);
		if (code->owns_image)
			image_free(code->image);
	}
	vec_free(&catalog->codes);
	vec_free(&catalog->expected);
	vec_free(&catalog->python_frames);
	rule_set_free(&catalog->rules);
	arena_free(&catalog->arena);
	free(catalog);
}

struct code *catalog_add(struct catalog *catalog, uint32_t id, const char *path)
{
	struct code *code = arena_new(&catalog->arena, struct code);

	code->id = id;
	code->path = path ? arena_strdup(&catalog->arena, path) : NULL;
	catalog->by_id[id] = code;
	vec_push(&catalog->codes, code);
	return code;
}

void code_set_image(struct code *code, struct image *image, bool owns_image)
{
	code->image = image;
	code->owns_image = owns_image;
	if (image->fd >= 0)
		fstat(image->fd, &code->status);
}

/* Whether two looks at a file show the same contents, as far as that can be told. */
static bool same_contents(const struct stat *a, const struct stat *b)
{
	return a->st_size == b->st_size && a->st_mtim.tv_sec == b->st_mtim.tv_sec &&
	       a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

bool code_is_intact(const struct code *code)
{
	struct stat now;

	return code->image->fd < 0 ||
	       (!fstat(code->image->fd, &now) && same_contents(&now, &code->status));
}

struct image *code_image(struct catalog *catalog, struct code *code)
{
	if (code->is_open)
		return code->image;
	code->is_open = true;
	if (!code->image && !code->is_generated && catalog->open)
		catalog->open(catalog->context, code);
	if (!code->image)
		return NULL;
	image_symbols(code->image);
	if (!code_is_intact(code)) {
		if (code->owns_image)
			image_free(code->image);
		code->image = NULL;
	}
	return code->image;
}

union table_place code_table(struct catalog *catalog, struct code *code)
{
	if (code->is_generated)
		return (union table_place){ .position = RULE_NUMBER_FRAME_POINTER };
	if (!code->has_table && code_image(catalog, code) && code_is_intact(code))
		unwind_table_build(code->image, &catalog->rules, &code->table);
	code->has_table = true;
	if (code->table.page_count)
		return (union table_place){ .page_count = code->table.page_count };
	return (union table_place){ .position =
					    code->image ? RULE_NUMBER_NONE : RULE_NUMBER_NO_FILE };
}

static void *prepare(void *context)
{
	struct catalog *catalog = context;

	vec_for_each(code, &catalog->expected) {
		code_table(catalog, *code);
		if ((*code)->image)
			image_function_at((*code)->image, 0);
	}
	return NULL;
}

void catalog_prepare(struct catalog *catalog)
{
	catalog->is_preparing = thread_start(&catalog->preparer, prepare, catalog);
}

void catalog_wait(struct catalog *catalog)
{
	if (catalog->is_preparing)
		pthread_join(catalog->preparer, NULL);
	catalog->is_preparing = false;
}
