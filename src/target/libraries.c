#include "target/libraries.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cstring.h"
#include "base/cursor.h"
#include "base/open.h"
#include "target/probe_spec.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define DEFAULT_FOLDERS "/$LIB:/usr/$LIB:/usr/local/lib"
#define CACHE_MAGIC "glibc-ld.so.cache1.1"
#define CACHE_HEADER_SIZE 48
#define CACHE_ENTRY_SIZE 24
#define MAX_CACHE_SIZE (16 << 20)

void libraries_free(struct libraries *libraries)
{
	buffer_free(&libraries->cache);
}

/* What may follow a short name: ".so.6", "-2.17.so", ".11". */
static bool is_version_suffix(const char *rest)
{
	if (has_prefix(rest, ".so"))
		return !rest[3] || rest[3] == '.';
	return !*rest || ((*rest == '.' || *rest == '-') && isdigit((unsigned char)rest[1]));
}

bool short_name_matches(const char *name, const char *path)
{
	const char *base = basename(path), *suffix = strstr(base, ".so");
	size_t length = strlen(name);
	char stem[NAME_MAX + 1] = "";

	if (!strncmp(base, name, length) && is_version_suffix(base + length))
		return true;
	/* musl's C library is its loader. */
	if (!strcmp(name, "libc"))
		return has_prefix(base, "ld-musl-");
	if (!is_glob(name))
		return false;
	if (suffix && suffix - base <= NAME_MAX)
		memcpy(stem, base, (size_t)(suffix - base));
	return !fnmatch(name, base, 0) || (*stem && !fnmatch(name, stem, 0));
}

bool libraries_at(struct libraries *libraries, const char *path, struct images *found)
{
	int fd = open_regular_file(libraries->root_fd, path);
	struct error ignored;
	struct image *image;
	int result = fd < 0 ? fd
			    : image_set_adopt(libraries->set, fd, path, libraries->root_fd, false,
					      &image, &ignored);

	if (result == -ENOMEM)
		out_of_memory();
	if (result || image->arch != libraries->arch)
		return false;
	images_add(found, image);
	return true;
}

static bool scan_folder(struct libraries *libraries, const char *path, const char *name,
			bool (*visit)(struct libraries *, const char *, const char *,
				      struct images *),
			struct images *found)
{
	DIR *folder = open_folder(libraries->root_fd, path);
	bool any = false;

	if (!folder)
		return false;
	for (const struct dirent *entry; (entry = readdir(folder));) {
		char child[PATH_MAX];

		if (entry->d_name[0] != '.' &&
		    snprintf(child, sizeof(child), "%s/%s", path, entry->d_name) < PATH_MAX)
			any |= visit(libraries, child, name, found);
	}
	closedir(folder);
	return any;
}

static bool take_if_named(struct libraries *libraries, const char *path, const char *name,
			  struct images *found)
{
	return short_name_matches(name, path) && libraries_at(libraries, path, found);
}

static bool take_from(struct libraries *libraries, const char *folder, const char *name,
		      struct images *found)
{
	return libraries_at(libraries, arena_printf(libraries->arena, "%s/%s", folder, name),
			    found);
}

/*
 * Which glibc-hwcaps variant is loaded depends on the processor, the loader's version and its
 * tunables. All are taken, with the plain one: probes in a file that nobody maps cost nothing.
 */
static bool take_variants(struct libraries *libraries, const char *folder, const char *name,
			  struct images *found)
{
	const char *variants = arena_printf(libraries->arena, "%s/glibc-hwcaps", folder);
	bool has_variant = scan_folder(libraries, variants, name, take_from, found);

	return take_from(libraries, folder, name, found) || has_variant;
}

bool libraries_in_folders(struct libraries *libraries, const char *folders, const char *name,
			  bool is_short, struct images *found)
{
	char *rest = folders && *folders ? arena_strdup(libraries->arena, folders) : NULL;

	while (rest) {
		const char *folder = strsep(&rest, ":;\n");

		if (!*folder)
			folder = ".";
		if (is_short ? scan_folder(libraries, folder, name, take_if_named, found)
			     : take_variants(libraries, folder, name, found))
			return true;
	}
	return false;
}

static const char *cache_string(struct cursor cache, uint32_t offset)
{
	cursor_seek(&cache, offset);
	return cursor_string(&cache);
}

static bool search_cache(struct libraries *libraries, const char *name, bool is_short,
			 struct images *found)
{
	struct buffer *file = &libraries->cache;
	const char *start;
	struct cursor cache;
	uint32_t count;
	bool any = false;

	if (!libraries->has_cache &&
	    read_regular_file(libraries->root_fd, "/etc/ld.so.cache", MAX_CACHE_SIZE, file))
		file->length = 0;
	libraries->has_cache = true;
	/* Before glibc 2.32, a table in an older format comes first. */
	start = memmem(buffer_text(file), file->length, CACHE_MAGIC, strlen(CACHE_MAGIC));
	cache = cursor_over(start, start ? file->length - (size_t)(start - file->data) : 0, false);
	cursor_skip(&cache, strlen(CACHE_MAGIC));
	count = cursor_u32(&cache);
	cursor_seek(&cache, CACHE_HEADER_SIZE);
	while (count-- && !cache.failed) {
		struct cursor entry = cursor_slice(&cache, CACHE_ENTRY_SIZE);
		const char *key, *path;

		cursor_skip(&entry, sizeof(uint32_t));
		key = cache_string(cache, cursor_u32(&entry));
		if (!key || (is_short ? !short_name_matches(name, key) : strcmp(name, key) != 0))
			continue;
		/* A system with this cache runs on glibc, whatever else is installed. */
		if (!strcmp(name, "libc") && !has_prefix(key, name))
			continue;
		path = cache_string(cache, cursor_u32(&entry));
		if (!path || !libraries_at(libraries, path, found))
			continue;
		any = true;
		/* Variants for particular processors come before the plain file. */
		if (!is_short && !strstr(path, "/glibc-hwcaps/"))
			break;
	}
	return any;
}

bool libraries_of_system(struct libraries *libraries, const char *name, bool is_short,
			 struct images *found)
{
	return search_cache(libraries, name, is_short, found) ||
	       libraries_in_folders(libraries, libraries_expand(libraries, DEFAULT_FOLDERS, ""),
				    name, is_short, found);
}

static bool take_variable(const char **text, const char *name)
{
	bool has_braces = (*text)[1] == '{';
	const char *start = *text + 1 + has_braces;
	size_t length = strlen(name);

	if (**text != '$' || strncmp(start, name, length) != 0 ||
	    (has_braces && start[length] != '}'))
		return false;
	*text = start + length + has_braces;
	return true;
}

static void expand_folder(struct buffer *out, const char *folder, const char *origin,
			  const char *lib, const struct arch *arch)
{
	if (out->length)
		buffer_add_byte(out, ':');
	while (*folder) {
		if (take_variable(&folder, "ORIGIN"))
			buffer_add_text(out, origin);
		else if (take_variable(&folder, "LIB"))
			buffer_add_text(out, lib);
		else if (take_variable(&folder, "PLATFORM"))
			buffer_add_text(out, arch == &arch_i386 ? "i686" : arch->name);
		else
			buffer_add_byte(out, *folder++);
	}
}

const char *libraries_expand(struct libraries *libraries, const char *folders, const char *origin)
{
	const struct arch *arch = libraries->arch;
	struct buffer out = { 0 };
	const char *libs[3];
	char *rest;

	if (!folders || !strchr(folders, '$'))
		return folders;
	/* $LIB is fixed when the loader is built; these are what distributions choose. */
	libs[0] = arena_printf(libraries->arena, "lib/%s-linux-gnu", arch->name);
	libs[1] = arch->word_size == 8 ? "lib64" : "lib32";
	libs[2] = "lib";
	for (rest = arena_strdup(libraries->arena, folders); rest;) {
		const char *folder = strsep(&rest, ":");
		bool has_lib = strstr(folder, "$LIB") || strstr(folder, "${LIB}");

		for (size_t i = 0; i < (has_lib ? ARRAY_SIZE(libs) : 1); i++)
			expand_folder(&out, folder, origin, libs[i], arch);
	}
	folders = arena_strdup(libraries->arena, buffer_text(&out));
	buffer_free(&out);
	return folders;
}

const char *libraries_find_program(struct libraries *libraries, const char *folders,
				   const char *name)
{
	for (char *rest = arena_strdup(libraries->arena, folders ?: DEFAULT_PATH); rest;) {
		const char *folder = strsep(&rest, ":");
		const char *path =
			arena_printf(libraries->arena, "%s/%s", *folder ? folder : ".", name);
		int fd = open_path(libraries->root_fd, path);
		struct stat status;
		bool is_program;

		if (fd < 0)
			continue;
		is_program =
			!fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_mode & 0111;
		close(fd);
		if (is_program)
			return path;
	}
	return NULL;
}
