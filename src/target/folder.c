#include "target/folder.h"

#include <errno.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

#include "base/open.h"
#include "target/image_set.h"

struct walk {
	folder_visitor visit;
	void *context;
	struct table seen; /* by device and inode */
	struct arena arena;
	VEC(const char *) links;
};

static bool tell_failure(struct walk *walk, const char *path, int code)
{
	struct error err;

	error_from_open(&err, code, path);
	return walk->visit(walk->context, NULL, &err);
}

static bool visit_file(struct walk *walk, const char *path, const struct stat *status)
{
	uint64_t key[] = { status->st_dev, status->st_ino };
	struct table_entry *entry = table_intern(&walk->seen, key, sizeof(key));
	struct image *image;
	struct error err;
	bool go_on;
	int fd;

	/* Files in /proc have no size, and reading some of them has effects. */
	if (entry->value || !S_ISREG(status->st_mode) || status->st_size < SELFMAG)
		return true;
	entry->value = walk;
	fd = open_regular_file(-1, path);
	if (fd < 0)
		return tell_failure(walk, path, fd);
	if (image_open_fd(fd, path, -1, &image, &err) == -ENOEXEC)
		return true;
	go_on = walk->visit(walk->context, image, &err);
	image_free(image);
	return go_on;
}

static bool visit_entry(struct walk *walk, const FTSENT *entry)
{
	switch (entry->fts_info) {
	case FTS_F:
		return visit_file(walk, entry->fts_path, entry->fts_statp);
	case FTS_SL:
		vec_push(&walk->links, arena_strdup(&walk->arena, entry->fts_path));
		return true;
	case FTS_DNR:
	case FTS_ERR:
	case FTS_NS:
		return tell_failure(walk, entry->fts_path, -entry->fts_errno);
	default:
		return true;
	}
}

static int compare_names(const FTSENT **left, const FTSENT **right)
{
	return strcmp((*left)->fts_name, (*right)->fts_name);
}

void folder_walk(const char *path, folder_visitor visit, void *context)
{
	struct walk walk = { .visit = visit, .context = context };
	char *roots[] = { arena_strdup(&walk.arena, path), NULL };
	FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, compare_names);
	bool go_on = tree || tell_failure(&walk, path, -errno);

	for (const FTSENT *entry; go_on && tree && (entry = fts_read(tree));)
		go_on = visit_entry(&walk, entry);
	vec_for_each(link, &walk.links) {
		struct stat status;

		if (go_on && !stat(*link, &status))
			go_on = visit_file(&walk, *link, &status);
	}
	if (tree)
		fts_close(tree);
	vec_free(&walk.links);
	table_free(&walk.seen);
	arena_free(&walk.arena);
}
