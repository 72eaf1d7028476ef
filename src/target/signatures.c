#include "target/signatures.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "base/embedded.h"
#include "target/provider_file.h"

#define MAX_PROVIDER_FILE (4 << 20)

int signatures_add_file(struct signatures *signatures, const char *path, struct error *err)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct buffer text = { 0 };
	int result = fd < 0 ? -errno : buffer_read(&text, fd, MAX_PROVIDER_FILE + 1);

	if (result)
		error_set(err, -result, "cannot read the provider file %s: %s", path,
			  strerror(-result));
	else if (text.length > MAX_PROVIDER_FILE)
		result = error_set(err, EFBIG,
				   "%s is larger than the 4 MiB limit for provider files", path);
	else if (strlen(buffer_text(&text)) != text.length)
		result = error_set(
			err, EBADMSG,
			"%s is not a provider file: it has NUL bytes; save it as UTF-8 text", path);
	else
		result = provider_file_parse(path, text.data, &signatures->of_user,
					     &signatures->arena, err);
	if (fd >= 0)
		close(fd);
	buffer_free(&text);
	return result;
}

void signatures_free(struct signatures *signatures)
{
	table_free(&signatures->of_user);
	table_free(&signatures->embedded);
	table_free(&signatures->providers_read);
	table_free(&signatures->misfits_told);
	arena_free(&signatures->arena);
}

static bool is_first_time(struct table *table, const char *key)
{
	struct table_entry *entry = table_intern(table, key, strlen(key));
	bool is_first = !entry->value;

	entry->value = table;
	return is_first;
}

/* Each embedded provider is the file PROVIDER.d. */
static void read_embedded(struct signatures *signatures, const char *provider)
{
	size_t length = strlen(provider);
	struct error err;

	if (!is_first_time(&signatures->providers_read, provider))
		return;
	for (const struct embedded_file *file = embedded_assets; file->name; file++)
		if (!strncmp(file->name, provider, length) && !strcmp(file->name + length, ".d") &&
		    provider_file_parse(file->name, file->data, &signatures->embedded,
					&signatures->arena, &err))
			notice("%s", err.message);
}

/* The macros do not convert: a note has the type of the expression, such as int for 0 or a == b. */
static bool parameter_fits(const struct parameter *parameter, const struct operand *operand,
			   uint8_t word_size)
{
	bool is_constant = operand->kind == OPERAND_VALUE && operand->anchor == ANCHOR_NONE &&
			   operand->base == NO_REGISTER;
	uint8_t size = parameter->size ?: word_size;

	switch (parameter->class) {
	case PARAMETER_POINTER:
		return !operand->is_float &&
		       (operand->size == size || (is_constant && !operand->offset));
	case PARAMETER_INTEGER:
		return !operand->is_float &&
		       (operand->size <= size || operand->size == sizeof(int) || is_constant);
	case PARAMETER_FLOAT:
		return operand->is_float || (operand->size == size && !is_constant);
	default:
		return true;
	}
}

static const struct signature *first_that_fits(const struct signature *signature,
					       const struct site *site)
{
	for (; signature; signature = signature->next) {
		bool fits = signature->list.count == site->argument_count;

		for (size_t i = 0; fits && i < site->argument_count; i++)
			fits = parameter_fits(&signature->parameters[i],
					      &site->arguments[i].operand,
					      site->image->arch->word_size);
		if (fits)
			break;
	}
	return signature;
}

/* Before glibc 2.34, the probes of its threads had a provider of their own. */
static const struct signature *find_embedded(struct signatures *signatures, const struct site *site)
{
	const char *provider = strcmp(site->provider, "libpthread") ? site->provider : "libc";
	struct buffer label = { 0 };
	const struct signature *found;

	read_embedded(signatures, provider);
	buffer_printf(&label, "%s%s", provider, site->label + strlen(site->provider));
	found = table_get(&signatures->embedded, label.data, label.length);
	buffer_free(&label);
	return found;
}

void signatures_apply(struct signatures *signatures, struct site *site)
{
	size_t length = strlen(site->label);
	const struct signature *declared = table_get(&signatures->of_user, site->label, length);
	const struct signature *theirs = first_that_fits(declared, site), *ours;
	struct argument_list list;
	struct error ignored;

	ours = first_that_fits(find_embedded(signatures, site), site);
	if (ours)
		argument_list_apply(&ours->list, site, &ignored);
	if (declared && !theirs && is_first_time(&signatures->misfits_told, site->label))
		notice("ignoring the provider file's %s: the number or the sizes of its arguments "
		       "differ from those in %s; use the file that it was built with",
		       site->label, site->image->path);
	if (!theirs)
		return;
	/* Many projects leave their parameters unnamed; ours then say more. */
	list = theirs->list;
	for (size_t i = 0; ours && i < list.count; i++)
		if (!list.items[i].name)
			list.items[i] = (struct argument_spec){ 0 };
	argument_list_apply(&list, site, &ignored);
}

const char *site_no_hits_hint(const struct site *site)
{
	static const struct {
		const char *label, *hint;
	} hints[] = {
		{ "postgresql:query__start", "it skips prepared statements and the extended "
					     "protocol; try postgresql:query__execute__start" },
		{ "postgresql:query__done", "it skips prepared statements and the extended "
					    "protocol; try postgresql:query__execute__done" },
		{ "postgresql:lock__wait__*", "it fires only when a lock is not free at once" },
		{ "libc:memory_*_retry", "it fires only when an allocation fails in a process that "
					 "has made a thread, and not for impossible sizes" },
		{ "libc:memory_arena_*", "only a process with several threads uses more arenas" },
		{ "libc:memory_heap_*", "only the arenas of additional threads have heaps" },
		{ "python:function__*",
		  "CPython 3.12 and later never fire it; in earlier ones, only "
		  "calls of Python code that start after attaching do" },
		{ "python:line", "CPython 3.12 and later never fire it" },
		{ "python:gc__*", "no collection ran; the program may have called gc.disable()" },
		{ "hotspot:method__entry", "start the JVM with -XX:+DTraceMethodProbes" },
		{ "hotspot:method__return", "start the JVM with -XX:+DTraceMethodProbes" },
		{ "hotspot:object__alloc", "start the JVM with -XX:+DTraceAllocProbes" },
		{ "hotspot:monitor__*", "start the JVM with -XX:+DTraceMonitorProbes" },
		{ "hotspot:gc__*",
		  "not every collector fires it; try hotspot:mem__pool__gc__begin" },
		{ "ruby:*method__[er]*", "Ruby fires it only while tracing is on inside the "
					 "program; run TracePoint.new {}.enable first" },
		{ "libstdcxx:*",
		  "no C++ exception passed through this copy of libstdc++; a program "
		  "that links it statically has probes of its own" },
	};

	for (size_t i = 0; site->kind == SITE_USDT && i < ARRAY_SIZE(hints); i++)
		if (!fnmatch(hints[i].label, site->label, 0))
			return hints[i].hint;
	return NULL;
}
