/* #include and import. The usual system headers are built in, and any other is read as plain C. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "script/parser.h"

#define MAX_INCLUDE_DEPTH 32
#define MAX_INCLUDES 4096
#define HIGHEST_ERRNO 255

static void write_errors(struct buffer *out)
{
	for (int number = 1; number <= HIGHEST_ERRNO; number++) {
		if (strerrorname_np(number))
			buffer_printf(out, "#define %s %d\n", strerrorname_np(number), number);
	}
	buffer_add_text(out, "#define EWOULDBLOCK EAGAIN\n#define ENOTSUP EOPNOTSUPP\n");
}

static void write_signals(struct buffer *out)
{
	for (int number = 1; number < NSIG; number++) {
		if (sigabbrev_np(number))
			buffer_printf(out, "#define SIG%s %d\n", sigabbrev_np(number), number);
	}
}

static void write_limits(struct buffer *out)
{
	static const char *const c_names[] = { "SCHAR", "SHRT", "INT", "LLONG" };
	static const char *const c_unsigned_names[] = { "UCHAR", "USHRT", "UINT", "ULLONG" };

	for (int i = 0; i < 4; i++) {
		int bits = 8 << i;
		unsigned long long most = UINT64_MAX >> (64 - bits);

		buffer_printf(out, "#define UINT%d_MAX %llu\n", bits, most);
		buffer_printf(out, "#define INT%d_MAX %llu\n", bits, most / 2);
		buffer_printf(out, "#define INT%d_MIN (-%llu - 1)\n", bits, most / 2);
		buffer_printf(out, "#define %s_MAX UINT%d_MAX\n", c_unsigned_names[i], bits);
		buffer_printf(out, "#define %s_MAX INT%d_MAX\n", c_names[i], bits);
		buffer_printf(out, "#define %s_MIN INT%d_MIN\n", c_names[i], bits);
	}
	buffer_add_text(out, "#define ULONG_MAX ((unsigned long)-1)\n#define SIZE_MAX ULONG_MAX\n"
			     "#define LONG_MAX ((long)(ULONG_MAX / 2))\n"
			     "#define LONG_MIN (-LONG_MAX - 1)\n"
			     "#define CHAR_BIT 8\n#define PATH_MAX 4096\n#define NAME_MAX 255\n");
}

static void write_kernel_types(struct buffer *out)
{
	buffer_add_text(out, "#define __aligned_u64 __u64 __attribute__((aligned(8)))\n"
			     "typedef __u16 __sum16; typedef __u32 __wsum;\n");
}

static void write_time(struct buffer *out)
{
	buffer_add_text(out, "struct timespec { time_t tv_sec; long tv_nsec; };\n"
			     "typedef int clockid_t; typedef long clock_t, suseconds_t;\n"
			     "struct timeval { time_t tv_sec; long tv_usec; };\n");
}

static void write_sockets(struct buffer *out)
{
	buffer_add_text(
		out,
		"#define AF_UNSPEC 0\n#define AF_UNIX 1\n#define AF_INET 2\n#define AF_INET6 10\n"
		"#define SOCK_STREAM 1\n#define SOCK_DGRAM 2\n"
		"#define IPPROTO_TCP 6\n#define IPPROTO_UDP 17\n"
		"struct iovec { void *iov_base; size_t iov_len; };\n"
		"struct sockaddr { uint16_t sa_family; char sa_data[14]; };\n"
		"struct sockaddr_un { uint16_t sun_family; char sun_path[108]; };\n"
		"struct sockaddr_storage { uint16_t ss_family; char data[126]; }\n"
		"  __attribute__((aligned(sizeof(long))));\n"
		"typedef uint16_t sa_family_t, in_port_t; typedef uint32_t in_addr_t;\n"
		"struct in_addr { uint32_t s_addr; };\n"
		"struct in6_addr { union { uint8_t s6_addr[16]; union { uint8_t u6_addr8[16];\n"
		"  uint16_t u6_addr16[8]; uint32_t u6_addr32[4]; } in6_u; }; };\n"
		"struct sockaddr_in { uint16_t sin_family, sin_port; struct in_addr sin_addr;\n"
		"  uint8_t sin_zero[8]; };\n"
		"struct sockaddr_in6 { uint16_t sin6_family, sin6_port; uint32_t sin6_flowinfo;\n"
		"  struct in6_addr sin6_addr; uint32_t sin6_scope_id; };\n");
}

/* The integer typedefs are always known, so some headers have nothing to add. */
static const struct builtin_header {
	const char *names;
	void (*write)(struct buffer *out);
} builtin_headers[] = {
	{ " stddef.h stdbool.h stdarg.h stdio.h stdlib.h string.h unistd.h sys/types.h "
	  "",
	  NULL },
	{ " linux/types.h ", write_kernel_types },
	{ " stdint.h inttypes.h limits.h linux/limits.h ", write_limits },
	{ " errno.h sys/errno.h linux/errno.h asm/errno.h ", write_errors },
	{ " signal.h linux/signal.h ", write_signals },
	{ " time.h sys/time.h linux/time.h ", write_time },
	{ " sys/socket.h sys/un.h sys/uio.h netinet/in.h arpa/inet.h linux/socket.h linux/in.h "
	  "linux/in6.h linux/un.h ",
	  write_sockets },
};

static bool has_suffix(const char *path, const char *suffix)
{
	const char *dot = strrchr(path, '.');

	return dot && !strcmp(dot, suffix);
}

static void parse_header(struct parser *parser, const char *path, struct buffer *text)
{
	struct parse *parse = parser->parse;
	struct parser header;

	if (table_get_name(&parse->included_once, path))
		return;
	parse->included_bytes += text->length;
	header = parser_open(parse,
			     source_new(parser->arena, path, buffer_text(text), text->length));
	header.include_depth = parser->include_depth + 1;
	header.packing = parser->packing;
	if (has_suffix(path, ".bt"))
		parse_items(&header);
	else
		parse_c_text(&header);
	parser->packing = header.packing;
	parser_close(&header);
}

void include_predefined(struct parser *parser)
{
	struct c_scope *scope = parser->parse->scope;
	uint32_t word_size = c_word_size(scope);
	struct buffer text = { 0 };

	if (scope->has_predefined)
		return;
	scope->has_predefined = true;
	buffer_printf(&text,
		      "#define __%s__ 1\n#define __%sLP%u__ 1\n#define __WORDSIZE %u\n"
		      "#define __SIZEOF_POINTER__ %u\n#define __SIZEOF_LONG__ %u\n",
		      scope->arch->name, word_size == 4 ? "I" : "", word_size * 8, word_size * 8,
		      word_size, word_size);
	buffer_add_text(&text, word_size == 8 ? "#define _LP64 1\n" : "");
	buffer_add_text(
		&text,
		"#define __linux__ 1\n#define __unix__ 1\n#define __STDC__ 1\n"
		"#define __STDC_VERSION__ 201112\n#define __GNUC__ 4\n#define __GNUC_MINOR__ 2\n"
		"#define __ORDER_LITTLE_ENDIAN__ 1234\n#define __ORDER_BIG_ENDIAN__ 4321\n"
		"#define __BYTE_ORDER__ 1234\n#define __signed__ signed\n");
	parse_header(parser, "predefined", &text);
	buffer_free(&text);
}

static bool include_builtin(struct parser *parser, const char *name)
{
	const char *word = arena_printf(parser->arena, " %s ", name);

	for (size_t i = 0; i < ARRAY_SIZE(builtin_headers); i++) {
		const struct builtin_header *header = &builtin_headers[i];
		struct table *defines = &parser->parse->scope->defines;
		struct buffer text = { 0 };

		if (!strstr(header->names, word))
			continue;
		/* The list of names is the include guard: no #define can be called that. */
		if (header->write && !table_get_name(defines, header->names)) {
			table_set_name(defines, header->names, header);
			header->write(&text);
			parse_header(parser, name, &text);
			buffer_free(&text);
		}
		return true;
	}
	return false;
}

/* False if there is no such file to read. */
static bool include_file(struct parser *parser, const char *path, struct span span)
{
	struct buffer text = { 0 };
	struct stat status;
	ssize_t length;
	int fd;

	/* Opening a device or a FIFO could block, or act. */
	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return false;
	if (parser->parse->included_bytes + status.st_size > MAX_SOURCE_BYTES) {
		parser_fail(parser, span, "the headers add up to more than %d MiB",
			    MAX_SOURCE_BYTES >> 20);
		return true;
	}
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return false;
	length = read(fd, buffer_reserve(&text, status.st_size), status.st_size);
	close(fd);
	if (length >= 0) {
		text.length = length;
		parse_header(parser, path, &text);
	}
	buffer_free(&text);
	return length >= 0;
}

/* `folders` is separated by colons, and may be NULL. */
static bool include_from(struct parser *parser, const char *folders, const char *name,
			 struct span span)
{
	while (folders && *folders) {
		int length = (int)strcspn(folders, ":");

		if (include_file(parser,
				 arena_printf(parser->arena, "%.*s/%s", length, folders, name),
				 span))
			return true;
		folders += length + (folders[length] == ':');
	}
	return false;
}

/* As seen from the file that is being parsed. */
static const char *path_nearby(struct parser *parser, const char *name)
{
	const char *includer = parser->lexer.source->name, *slash = strrchr(includer, '/');

	if (!slash || name[0] == '/')
		return name;
	return arena_printf(parser->arena, "%.*s/%s", (int)(slash - includer), includer, name);
}

static bool find_and_include(struct parser *parser, const char *name, bool is_quoted,
			     struct span span)
{
	const struct script_options *options = &parser->parse->front->options;

	if (name[0] == '/')
		return include_file(parser, name, span);
	if (is_quoted && (include_file(parser, path_nearby(parser, name), span) ||
			  include_file(parser, name, span)))
		return true;
	for (size_t i = 0; i < options->include_folder_count; i++) {
		if (include_from(parser, options->include_folders[i], name, span))
			return true;
	}
	return include_builtin(parser, name) || include_from(parser, getenv("CPATH"), name, span) ||
	       include_from(parser, getenv("C_INCLUDE_PATH"), name, span) ||
	       include_from(
		       parser,
		       arena_printf(parser->arena,
				    "/usr/local/include:/usr/include/%s-linux-gnu:/usr/include",
				    parser->parse->scope->arch->name),
		       name, span);
}

static bool may_include(struct parser *parser, struct span span)
{
	struct parse *parse = parser->parse;

	if (!parse->unit)
		parser_fail(parser, span, "debug information cannot include files");
	else if (parser->include_depth == MAX_INCLUDE_DEPTH)
		parser_fail(parser, span, "headers are nested more than %d deep",
			    MAX_INCLUDE_DEPTH);
	else if (++parse->included_count > MAX_INCLUDES)
		parser_fail(parser, span, "there are more than %d #includes", MAX_INCLUDES);
	return !parse->failed;
}

static int is_importable(const struct dirent *entry)
{
	return has_suffix(entry->d_name, ".bt") || has_suffix(entry->d_name, ".h") ||
	       strstr(entry->d_name, ".bpf.c");
}

/* Anyone could put a script or a link there, and have it run with our privileges. */
static void refuse_open_folder(struct parser *parser, const char *path, struct span span)
{
	struct stat status;

	if (stat(dirname(arena_strdup(parser->arena, path)), &status) || status.st_mode & S_IWOTH)
		parser_fail(parser, span,
			    "cannot import %s: everyone may write to its folder; move it", path);
}

/* False if there is no such file. Each is taken once, by whatever path. */
static bool import_file(struct parser *parser, const char *path, struct span span)
{
	struct table *imported = &parser->parse->imported;
	char resolved[PATH_MAX];

	if (!realpath(path, resolved))
		return false;
	if (table_get_name(imported, resolved) || !may_include(parser, span))
		return true;
	table_set_name(imported, resolved, "");
	if (!has_suffix(path, ".bt") && !has_suffix(path, ".h"))
		parser_fail(parser, span,
			    "cannot import %s: only .bt scripts and .h headers can be, as sdtrace "
			    "has no C compiler",
			    path);
	refuse_open_folder(parser, path, span);
	refuse_open_folder(parser, resolved, span);
	return parser->parse->failed || include_file(parser, path, span);
}

static bool import_path(struct parser *parser, const char *path, struct span span)
{
	struct dirent **entries;
	int count = scandir(path, &entries, is_importable, alphasort);

	if (count < 0)
		return import_file(parser, path, span);
	refuse_open_folder(parser, path, span);
	for (int i = 0; i < count; i++) {
		import_file(parser, arena_printf(parser->arena, "%s/%s", path, entries[i]->d_name),
			    span);
		free(entries[i]);
	}
	free((void *)entries);
	return true;
}

void import_script(struct parser *parser, const char *name, struct span span)
{
	const struct script_options *options = &parser->parse->front->options;
	char importer[PATH_MAX];
	bool is_found;

	if (!may_include(parser, span))
		return;
	if (realpath(parser->lexer.source->name, importer))
		table_set_name(&parser->parse->imported, importer, "");
	is_found = import_path(parser, path_nearby(parser, name), span) ||
		   import_path(parser, name, span);
	for (size_t i = 0; !is_found && i < options->include_folder_count; i++)
		is_found = import_path(
			parser,
			arena_printf(parser->arena, "%s/%s", options->include_folders[i], name),
			span);
	if (!is_found && !(has_suffix(name, ".h") && find_and_include(parser, name, false, span)))
		parser_fail(parser, span,
			    "cannot find %s beside the script or in a folder given with -I", name);
}

void include_header(struct parser *parser, const char *name, bool is_quoted, struct span span)
{
	struct parse *parse = parser->parse;
	struct error cause;

	if (has_suffix(name, ".bt"))
		parser_fail(parser, span, "a script is taken in with import \"%s\";", name);
	if (!may_include(parser, span))
		return;
	if (!find_and_include(parser, name, is_quoted, span)) {
		parser_fail(parser, span,
			    "cannot find the header %s; name its folder with -I, or copy the "
			    "definitions that you need into the script",
			    name);
	} else if (parse->failed && !parser->include_depth) {
		span_error(span, &cause,
			   "cannot use the header %s; copy the definitions that you need into the "
			   "script",
			   name);
		error_set(parse->err, EINVAL, "%s\n%s", cause.message, parse->err->message);
	}
}
