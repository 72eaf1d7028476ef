#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/open.h"
#include "stack/identity.h"
#include "stack/names.h"
#include "stack/perf_map.h"
#include "stack/raw.h"
#include "stack/sample.h"
#include "target/process.h"

struct offline {
	const char *sysroot;
	int root_fd;
	struct catalog *catalog;
	struct names *names;
	const struct raw_file *files[FRAME_ID_COUNT];
	struct table by_identity; /* to the struct code */
	int refusal;
	struct error why_refused;
	struct stack_words walked;
	struct walk_memo memo;
	struct arena arena;
};

static const char *hex_text(const uint8_t *bytes, size_t size, struct arena *arena)
{
	const char *text = "";

	for (size_t i = 0; i < size && i < 32; i++)
		text = arena_printf(arena, "%s%02x", text, bytes[i]);
	return text;
}

static int check_identity(struct offline *offline, const struct raw_file *file,
			  const struct image *image)
{
	size_t size;
	const uint8_t *identity = image_identity(image, &size, &offline->arena);

	if (size == file->build_id_size && !memcmp(identity, file->build_id, size))
		return 0;
	return error_set(&offline->why_refused, ESTALE,
			 "%s%s is not the file that was traced: its build id is %s, and the "
			 "recording has %s; give --sysroot a copy of the traced machine's files",
			 offline->sysroot, file->path, hex_text(identity, size, &offline->arena),
			 hex_text(file->build_id, file->build_id_size, &offline->arena));
}

static int open_in_sysroot(struct offline *offline, const struct raw_file *file,
			   struct image **image, struct error *err)
{
	int fd = open_regular_file(offline->root_fd, file->path);

	if (fd < 0)
		return error_set(err, -fd,
				 "cannot open %s%s: %s, so stacks end there; give --sysroot a copy "
				 "of the traced machine's files",
				 offline->sysroot, file->path, strerror(-fd));
	return image_open_fd(fd, file->path, offline->root_fd, image, err);
}

static void open_code(void *context, struct code *code)
{
	struct offline *offline = context;
	const struct raw_file *file = offline->files[code->id];
	struct image *image = NULL;
	struct error err;

	if (!file->build_id_size)
		return;
	if (file->contents_size ? image_open_memory(file->contents, file->contents_size, file->path,
						    &image, &err)
				: open_in_sysroot(offline, file, &image, &err)) {
		notice("%s", err.message);
	} else if (check_identity(offline, file, image)) {
		offline->refusal = -ESTALE;
		image_free(image);
	} else {
		code_set_image(code, image, true);
	}
}

int offline_new(const char *sysroot, bool with_lines, struct offline **offline, struct error *err)
{
	int root_fd = sysroot ? open(sysroot, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
	struct offline *self;

	*offline = NULL;
	if (sysroot && root_fd < 0)
		return error_from_errno(err, "cannot open the --sysroot folder %s", sysroot);
	*offline = self = xcalloc(1, sizeof(*self));
	self->sysroot = arena_strdup(&self->arena, sysroot ?: "");
	self->root_fd = root_fd;
	self->catalog = catalog_new();
	self->catalog->open = open_code;
	self->catalog->context = self;
	self->names = names_new(self->catalog, with_lines);
	return 0;
}

void offline_free(struct offline *offline)
{
	if (!offline)
		return;
	names_free(offline->names);
	catalog_free(offline->catalog);
	table_free(&offline->by_identity);
	if (offline->root_fd >= 0)
		close(offline->root_fd);
	arena_free(&offline->arena);
	free(offline);
}

/* A file can have several ids, and its stacks must still be equal. */
static struct table_entry *intern_file(struct offline *offline, const struct raw_file *file)
{
	struct buffer key = { 0 };
	struct table_entry *entry;

	buffer_add(&key, file->path, strlen(file->path) + 1);
	buffer_add(&key, file->build_id, file->build_id_size);
	entry = table_intern(&offline->by_identity, key.data, key.length);
	buffer_free(&key);
	return entry;
}

int offline_add_file(struct offline *offline, const struct raw_file *file, struct error *err)
{
	struct arena *arena = &offline->arena;
	struct table_entry *entry;
	struct raw_file *copy;

	if (file->id < FRAME_ID_FIRST_FILE || file->id >= FRAME_ID_COUNT ||
	    offline->files[file->id])
		return error_set(err, EBADMSG,
				 "the recording is damaged: it has a bad or repeated file number, "
				 "%u; record again",
				 file->id);
	offline->files[file->id] = copy = arena_copy(arena, file, sizeof(*file));
	copy->path = arena_strdup(arena, file->path);
	if (file->build_id_size)
		copy->build_id = arena_copy(arena, file->build_id, file->build_id_size);
	if (file->contents_size)
		copy->contents = arena_copy(arena, file->contents, file->contents_size);
	if (!*file->path) {
		struct code *code = catalog_add(offline->catalog, file->id, NULL);

		code->is_generated = true;
		code->perf_map = perf_map_new_empty();
		return 0;
	}
	entry = intern_file(offline, file);
	entry->value = entry->value ?: catalog_add(offline->catalog, file->id, file->path);
	offline->catalog->by_id[file->id] = entry->value;
	return 0;
}

bool offline_add_function(struct offline *offline, const struct raw_function *function)
{
	struct code *code =
		function->id < FRAME_ID_COUNT ? offline->catalog->by_id[function->id] : NULL;

	if (!code || !code->is_generated)
		return false;
	perf_map_add(code->perf_map, function);
	return true;
}

int offline_unwind(struct offline *offline, const void *sample, size_t size,
		   const struct stack **stack, struct error *err)
{
	struct stack_words *walked = &offline->walked;

	*stack = NULL;
	if (!sample_walk_again(offline->catalog, sample, size, &offline->memo, walked))
		return error_set(
			err, EBADMSG,
			"the recording is damaged: a raw stack is malformed; record again");
	*stack = names_stack(offline->names, walked->words, walked->count);
	if (offline->refusal)
		*err = offline->why_refused;
	return offline->refusal;
}
