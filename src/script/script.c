/* A script's life: its texts, its bindings and its memory. */
#include <assert.h>
#include <errno.h>

#include "base/cstring.h"
#include "base/embedded.h"
#include "script/parser.h"
#include "script/types.h"

struct script *script_new(const struct script_options *options)
{
	struct script *script = xcalloc(1, sizeof(*script));
	struct script_front *front = xcalloc(1, sizeof(*front));

	script->front = front;
	script->is_internal = options->is_internal;
	front->options = *options;
	config_set_defaults(&front->config);
	vec_push(&front->units, arena_new(&front->arena, struct unit));
	front->units.items[0]->scope.arch = arch_native();
	return script;
}

static void c_scope_free(struct c_scope *scope)
{
	table_free(&scope->tags);
	table_free(&scope->typedefs);
	table_free(&scope->constants);
	table_free(&scope->defines);
}

static void unit_free(struct unit *unit)
{
	c_scope_free(&unit->scope);
	vec_free(&unit->clauses);
	table_free(&unit->macros);
	table_free(&unit->definitions);
}

static void front_free(struct script_front *front)
{
	vec_for_each(unit, &front->units)
		unit_free(*unit);
	if (front->library)
		unit_free(front->library);
	vec_for_each(clause, &front->clauses) {
		vec_free(&clause->timed);
		vec_free(&clause->unchecked);
	}
	table_for_each(entry, &front->site_scopes)
		c_scope_free(entry->value);
	vec_for_each(arena, &front->checked_arenas)
		arena_free(arena);
	vec_free(&front->texts);
	vec_free(&front->units);
	vec_free(&front->clauses);
	vec_free(&front->probes);
	vec_free(&front->getopts);
	vec_free(&front->map_declarations);
	vec_free(&front->mentioned_structs);
	vec_free(&front->checked_arenas);
	table_free(&front->types);
	table_free(&front->mentioned);
	table_free(&front->maps);
	table_free(&front->name_tables);
	table_free(&front->setting_texts);
	table_free(&front->string_indexes);
	table_free(&front->site_scopes);
	table_free(&front->warnings);
	arena_free(&front->arena);
	free(front);
}

void script_free(struct script *script)
{
	if (!script)
		return;
	vec_for_each(handler, &script->handlers) {
		vec_free(&(*handler)->sites);
		vec_free(&(*handler)->variables);
	}
	vec_free(&script->handlers);
	vec_free(&script->maps);
	vec_free(&script->actions);
	vec_free(&script->strings);
	front_free(script->front);
	free(script);
}

static int add_text(struct script_front *front, const char *name, const char *origin,
		    const char *bytes, size_t length, struct error *err)
{
	struct text text = { .defined_name = name ? arena_strdup(&front->arena, name) : NULL };
	int result = 0;

	if (length > MAX_SOURCE_BYTES)
		return error_set(err, EFBIG, "%s is larger than %d MiB, the limit for a script",
				 origin, MAX_SOURCE_BYTES >> 20);
	if (length >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2)))
		return error_set(err, EINVAL, "%s is in UTF-16; save it as UTF-8", origin);
	if (length && !memchr(bytes, '\n', length) && memchr(bytes, '\r', length - 1))
		return error_set(err, EINVAL,
				 "%s ends its lines with CR alone; save it with LF or CRLF",
				 origin);
	text.source = source_new(&front->arena, origin, length ? bytes : "", length);
	vec_push(&front->texts, text);
	vec_for_each(unit, &front->units)
		result = result ?: parse_text(front, *unit, text, err);
	return result;
}

int script_parse(struct script *script, const char *origin, const char *text, size_t length,
		 struct error *err)
{
	int result = add_text(script->front, NULL, origin, text, length, err);

	if (result || script->front->options.is_internal)
		return result;
	return config_read_environment(script->front, err);
}

int script_define(struct script *script, const char *name, const char *origin, const char *text,
		  struct error *err)
{
	return add_text(script->front, name, origin, text, strlen(text), err);
}

int front_unit(struct script_front *front, const struct arch *arch, struct unit **unit,
	       struct error *err)
{

	int result = 0;

	vec_for_each(known, &front->units) {
		*unit = *known;
		if ((*unit)->scope.arch == arch)
			return 0;
	}
	*unit = arena_new(&front->arena, struct unit);
	(*unit)->scope.arch = arch;
	for (size_t i = 0; i < front->texts.count && !result; i++)
		result = parse_text(front, *unit, front->texts.items[i], err);
	if (!result && (*unit)->clauses.count != front->clauses.count)
		result = error_set(err, EINVAL, "a header changed while the script was being read");
	if (result)
		unit_free(*unit);
	else
		vec_push(&front->units, *unit);
	return result;
}

struct unit *front_library(struct script_front *front)
{
	const struct embedded_file *file = embedded_assets;
	struct text text = { 0 };
	struct error err;

	if (front->library)
		return front->library;
	while (strcmp(file->name, "library.bt") != 0)
		file++;
	front->library = arena_new(&front->arena, struct unit);
	front->library->scope.arch = arch_native();
	text.source = source_new(&front->arena, "sdtrace's library", file->data, file->size);
	if (parse_text(front, front->library, text, &err))
		assert(!"the library parses");
	return front->library;
}

const struct script_config *script_config(const struct script *script)
{
	return &script->front->config;
}

bool script_uses_args(const struct script *script)
{
	vec_for_each(type, &script->front->mentioned_structs) {
		if (type_is_incomplete(*type))
			return true;
	}
	return table_get_name(&script->front->mentioned, "args");
}

bool script_mentions(const void *script, const char *name)
{
	return table_get_name(&((const struct script *)script)->front->mentioned, name);
}

bool script_uses_registers(const struct script *script)
{
	table_for_each(entry, &script->front->mentioned) {
		if (!strcmp(entry->key, "reg") || has_prefix(entry->key, "sarg"))
			return true;
	}
	return false;
}

void script_set_command_pid(struct script *script, pid_t pid)
{
	script->front->options.command_pid = pid;
}

size_t script_clause_count(const struct script *script)
{
	return script->front->clauses.count;
}

const struct script_probe *script_probes(const struct script *script, size_t *count)
{
	*count = script->front->probes.count;
	return script->front->probes.items;
}

void script_bind(struct script *script, uint32_t clause, struct site *site)
{
	vec_push(&script->front->clauses.items[clause].unchecked, site);
}

void script_unbind(struct script *script)
{
	vec_for_each(clause, &script->front->clauses)
		clause->unchecked.count = 0;
}
