/*
 * Follows a command as the kernel and the dynamic loader would. ldd is no option: it runs the
 * program's own loader, which may be anything.
 *
 * glibc searches the RPATH of the file that needs a library and of those that led to it (unless the
 * file has a RUNPATH), LD_LIBRARY_PATH, the file's RUNPATH, its cache and its default folders. musl
 * searches LD_LIBRARY_PATH, then either kind of path up the chain, then the folders in its own
 * file.
 */
#include "target/loader.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/cstring.h"
#include "base/open.h"

#define MAX_INTERPRETERS 8
#define MAX_SCRIPT_LINE 256 /* BINPRM_BUF_SIZE */
#define MAX_CONFIG_SIZE 65536
#define MAX_LIBRARIES 4096
#define NO_PARENT SIZE_MAX

struct loaded {
	struct image *image;
	size_t parent;
};

struct loader {
	struct libraries *libraries;
	struct arena *arena;
	const char *path, *library_path, *preload; /* the environment */
	const char *musl_folders;		   /* NULL for glibc */
	VEC(struct loaded) loaded;
	struct table names; /* those that need no further search */
};

static const char *folder_of(struct arena *arena, const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? arena_copy(arena, path, (size_t)(slash - path)) : ".";
}

/* For the program, links are followed; a library's origin is the folder it was found in. */
static const char *expand_for(struct libraries *libraries, struct image *image, const char *text)
{
	const char *path = image->path;

	if (!text || !strchr(text, '$'))
		return text;
	if (image_dynamic(image)->is_program)
		path = path_of_fd(image->fd, libraries->arena);
	return libraries_expand(libraries, text, folder_of(libraries->arena, path));
}

const char *loader_run_path(struct libraries *libraries, struct image *image)
{
	const struct dynamic_info *info = image_dynamic(image);

	return expand_for(libraries, image, info->runpath ?: info->rpath);
}

/* True the first time. */
static bool claim_name(struct loader *loader, const char *name)
{
	struct table_entry *entry = table_intern(&loader->names, name, strlen(name));
	bool is_new = !entry->value;

	entry->value = loader;
	return is_new;
}

static void add_loaded(struct loader *loader, struct image *image, size_t parent)
{
	const char *soname = image_dynamic(image)->soname;

	vec_for_each(known, &loader->loaded)
		if (known->image == image)
			return;
	vec_push(&loader->loaded, (struct loaded){ image, parent });
	if (soname)
		claim_name(loader, soname);
}

static bool search_chain(struct loader *loader, size_t from, const char *name, struct images *found)
{
	for (size_t i = from; i != NO_PARENT; i = loader->loaded.items[i].parent) {
		struct image *image = loader->loaded.items[i].image;

		if ((loader->musl_folders || !image_dynamic(image)->runpath) &&
		    libraries_in_folders(loader->libraries,
					 loader_run_path(loader->libraries, image), name, false,
					 found))
			return true;
	}
	return false;
}

static bool is_part_of_musl(const char *name)
{
	static const char *const parts[] = { "libc.",  "libpthread.", "librt.",	 "libm.",
					     "libdl.", "libutil.",    "libxnet." };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (has_prefix(name, parts[i]))
			return true;
	return false;
}

static bool search(struct loader *loader, size_t from, const char *name, struct images *found)
{
	struct libraries *libraries = loader->libraries;
	struct image *image = loader->loaded.items[from].image;
	const char *runpath = expand_for(libraries, image, image_dynamic(image)->runpath);

	if (strchr(name, '/'))
		return libraries_at(libraries, expand_for(libraries, image, name), found);
	if (loader->musl_folders)
		return is_part_of_musl(name) ||
		       libraries_in_folders(libraries, loader->library_path, name, false, found) ||
		       search_chain(loader, from, name, found) ||
		       libraries_in_folders(libraries, loader->musl_folders, name, false, found);
	return (!runpath && search_chain(loader, from, name, found)) ||
	       libraries_in_folders(libraries, loader->library_path, name, false, found) ||
	       libraries_in_folders(libraries, runpath, name, false, found) ||
	       libraries_of_system(libraries, name, false, found);
}

static void load(struct loader *loader, size_t from, const char *name)
{
	struct images found = { 0 };

	if (loader->names.entries.count < MAX_LIBRARIES && claim_name(loader, name))
		search(loader, from, name, &found);
	vec_for_each(image, &found)
		add_loaded(loader, *image, from);
	vec_free(&found);
}

static void preload(struct loader *loader, const char *list)
{
	for (char *rest = list ? arena_strdup(loader->arena, list) : NULL; rest;) {
		const char *name = strsep(&rest, ": \t\n");

		if (*name)
			load(loader, 0, name);
	}
}

static const char *read_config(struct loader *loader, const char *path)
{
	struct buffer text = { 0 };
	const char *contents = NULL;

	if (!read_regular_file(-1, path, MAX_CONFIG_SIZE, &text))
		contents = arena_strdup(loader->arena, buffer_text(&text));
	buffer_free(&text);
	return contents;
}

/* PREFIX/lib/ld-musl-ARCH.so.1 reads PREFIX/etc/ld-musl-ARCH.path. */
static const char *musl_folders_of(struct loader *loader, const char *interpreter)
{
	const char *base = basename(interpreter);
	const char *prefix = folder_of(loader->arena, folder_of(loader->arena, interpreter));

	if (!has_prefix(base, "ld-musl-"))
		return NULL;
	return read_config(loader, arena_printf(loader->arena, "%s/etc/%.*s.path", prefix,
						(int)strcspn(base, "."), base))
		       ?: "/lib:/usr/local/lib:/usr/lib";
}

static void load_all(struct loader *loader, struct image *program, const char *interpreter)
{
	struct images found = { 0 };

	loader->libraries->arch = program->arch;
	add_loaded(loader, program, NO_PARENT);
	if (!interpreter)
		return;
	if (libraries_at(loader->libraries, interpreter, &found))
		add_loaded(loader, found.items[0], 0);
	vec_free(&found);
	loader->musl_folders = musl_folders_of(loader, interpreter);
	loader->library_path = expand_for(loader->libraries, program, loader->library_path);
	preload(loader, loader->preload);
	if (!loader->musl_folders)
		preload(loader, read_config(loader, "/etc/ld.so.preload"));
	for (size_t i = 0; i < loader->loaded.count; i++)
		vec_for_each(name, &image_dynamic(loader->loaded.items[i].image)->needed)
			load(loader, i, *name);
}

/* The words of a script's #! line, or NULL. */
static char *const *script_command(struct loader *loader, const char *path)
{
	char *line = arena_alloc(loader->arena, MAX_SCRIPT_LINE + 1, 1);
	int fd = open_regular_file(-1, path);
	size_t count = 0;
	char **words;

	if (fd < 0)
		return NULL;
	if (read(fd, line, MAX_SCRIPT_LINE) < 0)
		line[0] = '\0';
	close(fd);
	if (!has_prefix(line, "#!"))
		return NULL;
	line[strcspn(line, "\r\n")] = '\0';
	words = arena_alloc(loader->arena, MAX_SCRIPT_LINE, sizeof(*words));
	for (char *rest = line + 2, *word; (word = strsep(&rest, " \t"));)
		if (*word)
			words[count++] = word;
	return count ? words : NULL;
}

static void take_setting(const char *word, const char *prefix, const char **setting)
{
	if (has_prefix(word, prefix))
		*setting = word + strlen(prefix);
}

/* The command that env goes on to run, or NULL if it has none or takes options. */
static char *const *env_command(struct loader *loader, char *const *words)
{
	for (words++; *words && (strchr(*words, '=') || !strcmp(*words, "-S")); words++) {
		take_setting(*words, "PATH=", &loader->path);
		take_setting(*words, "LD_LIBRARY_PATH=", &loader->library_path);
		take_setting(*words, "LD_PRELOAD=", &loader->preload);
	}
	return *words && **words != '-' ? words : NULL;
}

/* The program that a loader is told to run, as in `ld.so --library-path DIR PROGRAM`; or NULL. */
static const char *explicit_program(struct loader *loader, char *const *words)
{
	for (words++; *words && words[1] && has_prefix(*words, "--"); words++) {
		if (!strcmp(*words, "--library-path"))
			loader->library_path = words[1];
		else if (!strcmp(*words, "--preload"))
			loader->preload = words[1];
		if (strcmp(*words, "--inhibit-cache") != 0 && strcmp(*words, "--") != 0)
			words++;
	}
	return *words;
}

static bool is_loader(struct image *image)
{
	const char *base = basename(image->path);

	return !image_dynamic(image)->interpreter && strstr(base, ".so") &&
	       (has_prefix(base, "ld-") || has_prefix(base, "ld.so"));
}

static int load_program(struct loader *loader, const char *path, char *const *words,
			struct error *err)
{
	struct image_set *set = loader->libraries->set;
	struct image *program;
	int result = image_set_open(set, -1, path, &program, err);
	const char *real = !result && is_loader(program) ? explicit_program(loader, words) : NULL;

	/* execvp hands any other file to the shell. */
	if (result == -ENOEXEC)
		result = image_set_open(set, -1, "/bin/sh", &program, err);
	if (real)
		result = image_set_open(set, -1, real, &program, err);
	if (!result)
		load_all(loader, program, real ? path : image_dynamic(program)->interpreter);
	return result;
}

static int load_command(struct loader *loader, char *const *words, struct error *err)
{
	for (int depth = 0; depth < MAX_INTERPRETERS; depth++) {
		const char *path = words[0];
		char *const *next;

		if (!strchr(path, '/'))
			path = libraries_find_program(loader->libraries, loader->path, path);
		if (!path)
			return error_set(
				err, ENOENT,
				"the command '%s' is not on PATH; give its path, as in ./%s",
				words[0], words[0]);
		next = strcmp(basename(path), "env") ? script_command(loader, path)
						     : env_command(loader, words);
		if (!next)
			return load_program(loader, path, words, err);
		words = next;
	}
	return error_set(err, ELOOP, "the #! lines that lead to %s go round in a circle", words[0]);
}

int loader_find_files(struct libraries *libraries, char *const *command, struct images *files,
		      struct error *err)
{
	struct loader loader = {
		.libraries = libraries,
		.arena = libraries->arena,
		.path = getenv("PATH"),
		.library_path = getenv("LD_LIBRARY_PATH"),
		.preload = getenv("LD_PRELOAD"),
	};
	int result = load_command(&loader, command, err);

	vec_for_each(loaded, &loader.loaded)
		vec_push(files, loaded->image);
	vec_free(&loader.loaded);
	table_free(&loader.names);
	return result;
}
