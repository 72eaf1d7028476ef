#include "stack/addresses.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/bisect.h"
#include "base/open.h"
#include "base/pid_set.h"
#include "target/watch.h"

#define FEWEST_BETWEEN_SWEEPS 4096

struct mapped_file {
	struct image *image; /* NULL until it could be opened */
	const char *path;
	VEC(const struct symbol *) objects; /* by address */
	bool has_objects;
};

/* Lists are newest first and never change, so a child shares its parent's. */
struct placement {
	const struct placement *older;
	struct mapped_file *file;
	struct mapping mapping; /* an executable one, which also tells where the file's data is */
};

struct addresses {
	struct target *target;
	struct names *names;
	struct watch *watch;
	pid_t root;
	struct table processes; /* a pid to its newest struct placement */
	struct table files;	/* a device, inode and path to the struct mapped_file */
	struct arena arena, placements;
	struct pid_set unwanted; /* gone at the last sweep, and not named since */
	size_t added, kept;	 /* processes and placements: since the last sweep, and by it */
};

static void **placements_of(struct addresses *addresses, pid_t pid)
{
	pid_set_put(&addresses->unwanted, pid, false);
	return &table_intern(&addresses->processes, &pid, sizeof(pid))->value;
}

static void open_file(struct addresses *addresses, struct mapped_file *file, pid_t pid,
		      const struct mapping *mapping)
{
	int fd = process_open_mapping(pid, mapping);
	struct error ignored;
	struct stat status;

	if (fd < 0)
		fd = open_regular_file(-1, file->path);
	if (fd < 0)
		return;
	if (fstat(fd, &status) || status.st_ino != mapping->inode)
		close(fd);
	else
		target_adopt_file(addresses->target, fd, file->path, pid, &file->image, &ignored);
}

static struct mapped_file *intern_file(struct addresses *addresses, const struct mapping *mapping)
{
	struct buffer key = { 0 };
	struct table_entry *entry;

	buffer_printf(&key, "%jx %jx %s", (uintmax_t)mapping->device, (uintmax_t)mapping->inode,
		      mapping->path);
	entry = table_intern(&addresses->files, key.data, key.length);
	buffer_free(&key);
	if (!entry->value) {
		struct mapped_file *file = arena_new(&addresses->arena, struct mapped_file);

		file->path = arena_strdup(&addresses->arena, mapping->path);
		entry->value = file;
	}
	return entry->value;
}

static void place(struct addresses *addresses, pid_t pid, const struct mapping *mapping)
{
	struct placement *placement;
	void **newest;

	if (!mapping->is_executable || !mapping->inode)
		return;
	addresses->added++;
	placement = arena_new(&addresses->placements, struct placement);
	placement->file = intern_file(addresses, mapping);
	placement->mapping = *mapping;
	placement->mapping.path = placement->file->path;
	/* A target's files are few enough to hold open, in case they are deleted. */
	if (addresses->root && !placement->file->image)
		open_file(addresses, placement->file, pid, mapping);
	newest = placements_of(addresses, pid);
	placement->older = *newest;
	*newest = placement;
}

static void read_processes(struct addresses *addresses)
{
	struct pids pids = { 0 };

	if (addresses->root)
		process_list_tree(addresses->root, &pids);
	else
		process_list_all(&pids);
	vec_for_each(pid, &pids) {
		struct mappings mappings = { 0 };
		struct error ignored;

		process_mappings(*pid, &mappings, &ignored);
		vec_for_each(mapping, &mappings)
			place(addresses, *pid, mapping);
		mappings_free(&mappings);
	}
	vec_free(&pids);
}

/* An exec drops nothing: a hit from before it may still be waiting for its name. */
static void take_event(void *context, const struct watch_event *event)
{
	struct addresses *addresses = context;

	if (event->kind == WATCH_MAPPING) {
		place(addresses, event->pid, &event->mapping);
	} else if (event->kind == WATCH_FORK) {
		void *inherited = *placements_of(addresses, event->parent);

		*placements_of(addresses, event->pid) = inherited;
		addresses->added++;
	} else if (event->kind == WATCH_LOST) {
		read_processes(addresses);
	}
}

int addresses_new(struct target *target, struct names *names, pid_t pid,
		  struct addresses **addresses, struct error *err)
{
	struct watch *watch;
	int result = watch_new(pid, &watch, err);

	*addresses = NULL;
	if (result)
		return result;
	*addresses = xcalloc(1, sizeof(**addresses));
	**addresses = (struct addresses){ target, names, watch, .root = pid };
	read_processes(*addresses);
	return 0;
}

void addresses_free(struct addresses *addresses)
{
	if (!addresses)
		return;
	watch_free(addresses->watch);
	table_for_each(entry, &addresses->files)
		vec_free(&((struct mapped_file *)entry->value)->objects);
	table_free(&addresses->files);
	table_free(&addresses->processes);
	pid_set_free(&addresses->unwanted);
	arena_free(&addresses->placements);
	arena_free(&addresses->arena);
	free(addresses);
}

int addresses_fd(const struct addresses *addresses)
{
	return watch_fd(addresses->watch);
}

void addresses_update(struct addresses *addresses)
{
	watch_read(addresses->watch, take_event, addresses);
}

static bool holds_symbol(const struct type *type)
{
	for (size_t i = 0; type && type->kind == TYPE_TUPLE && i < type->member_count; i++)
		if (holds_symbol(type->members[i].type))
			return true;
	return type && type->kind == TYPE_SYMBOL;
}

static void want_processes_of(struct addresses *addresses, struct datum datum)
{
	if (!holds_symbol(datum.type))
		return;
	if (datum.type->kind == TYPE_SYMBOL)
		return pid_set_put(&addresses->unwanted, (pid_t)datum_bits(datum_part(datum, 0)),
				   false);
	for (size_t i = 0; i < datum.type->member_count; i++)
		want_processes_of(addresses, datum_part(datum, i));
}

int addresses_keep_for_maps(struct addresses *addresses, const struct script *script,
			    struct results *results, struct error *err)
{
	int result = 0;

	vec_for_each(map, &script->maps) {
		struct map_contents contents = { 0 };

		if (result || !(holds_symbol((*map)->key) || holds_symbol((*map)->value)))
			continue;
		result = results_read_map(results, *map, EPOCH_NOW, &contents, err);
		vec_for_each(entry, &contents.entries) {
			want_processes_of(addresses, entry->key);
			want_processes_of(addresses, entry->value);
		}
		map_contents_free(&contents);
	}
	return result;
}

bool addresses_need_sweep(const struct addresses *addresses)
{
	return addresses->added > FEWEST_BETWEEN_SWEEPS + addresses->kept / 4;
}

/* `copies` leads from old placements to new ones, so that what was shared still is. */
static const struct placement *copy_list(struct addresses *addresses, const struct placement *old,
					 struct table *copies)
{
	const struct placement *first = NULL, **link = &first;

	for (; old; old = old->older) {
		struct table_entry *entry = table_intern(copies, &old, sizeof(void *));
		struct placement *copy;

		*link = entry->value;
		if (entry->value)
			break;
		copy = arena_new(&addresses->placements, struct placement);
		*copy = (struct placement){ NULL, old->file, old->mapping };
		*link = entry->value = copy;
		link = &copy->older;
	}
	return first;
}

void addresses_sweep(struct addresses *addresses)
{
	struct table processes = addresses->processes, copies = { 0 };
	struct arena placements = addresses->placements;

	addresses->processes = (struct table){ 0 };
	addresses->placements = (struct arena){ 0 };
	table_for_each(entry, &processes) {
		pid_t pid = *(const pid_t *)entry->key;

		if (pid_set_has(&addresses->unwanted, pid))
			continue;
		*placements_of(addresses, pid) =
			(void *)copy_list(addresses, entry->value, &copies);
		pid_set_put(&addresses->unwanted, pid, kill(pid, 0) && errno == ESRCH);
	}
	addresses->added = 0;
	addresses->kept = addresses->processes.entries.count + copies.entries.count;
	table_free(&copies);
	table_free(&processes);
	arena_free(&placements);
}

/* Among aliases, the one that sorts last is taken: a global one, with the shortest name. */
static int compare_objects(const void *left, const void *right)
{
	const struct symbol *a = *(const struct symbol *const *)left;
	const struct symbol *b = *(const struct symbol *const *)right;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	return (b->binding == STB_LOCAL) - (a->binding == STB_LOCAL)
		       ?: (int)strlen(b->name) - (int)strlen(a->name);
}

static const struct symbol *object_at(struct mapped_file *file, uint64_t address)
{
	struct symbols symbols = image_symbols(file->image);
	const struct symbol *found;
	size_t before;

	if (!file->has_objects) {
		vec_for_each(symbol, &symbols)
			if (symbol->type == STT_OBJECT && symbol->size)
				vec_push(&file->objects, symbol);
		vec_sort(&file->objects, compare_objects);
		file->has_objects = true;
	}
	before = vec_bisect(object, &file->objects, (*object)->address <= address);
	found = before ? file->objects.items[before - 1] : NULL;
	return found && address - found->address < found->size ? found : NULL;
}

/* Turns a run-time address into a link-time one, if the placed file holds it. */
static bool to_link_address(const struct placement *placement, uint64_t *address)
{
	const struct mapping *mapping = &placement->mapping;
	const struct segments *segments = &placement->file->image->segments;
	uint64_t linked = UINT64_MAX;

	vec_for_each(segment, segments)
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
		    mapping->offset < segment->p_offset + segment->p_filesz &&
		    segment->p_offset < mapping->offset + (mapping->end - mapping->start))
			linked = *address - mapping->start + mapping->offset - segment->p_offset +
				 segment->p_vaddr;
	vec_for_each(segment, segments) {
		if (segment->p_type == PT_LOAD && linked - segment->p_vaddr < segment->p_memsz) {
			*address = linked;
			return true;
		}
	}
	return false;
}

/* No code model puts a file's data further from its code. */
static bool is_near(const struct mapping *mapping, uint64_t address)
{
	return address - mapping->start + (1ULL << 32) < 1ULL << 33;
}

struct frame addresses_name(struct addresses *addresses, pid_t pid, uint64_t address)
{
	struct frame frame = { .offset = address, .address = address };

	addresses_update(addresses);
	pid_set_put(&addresses->unwanted, pid, false);
	for (const struct placement *placement =
		     table_get(&addresses->processes, &pid, sizeof(pid));
	     placement; placement = placement->older) {
		struct mapped_file *file = placement->file;
		const struct symbol *symbol;

		if (!file->image && is_near(&placement->mapping, address))
			open_file(addresses, file, pid, &placement->mapping);
		if (!file->image || !to_link_address(placement, &address))
			continue;
		frame.file = file->path;
		frame.offset = address;
		image_offset_of(file->image, address, &frame.offset);
		symbol = image_function_at(file->image, address) ?: object_at(file, address);
		if (symbol) {
			frame.function = names_spell(addresses->names, symbol);
			frame.function_offset = address - symbol->address;
		}
		break;
	}
	return frame;
}
