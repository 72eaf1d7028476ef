/* Config blocks and BPFTRACE_* variables. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "script/front.h"

#define PREFIX "BPFTRACE_"

enum setting_kind {
	SETTING_IGNORED, /* it tunes something that sdtrace does not have */
	SETTING_NUMBER,
	SETTING_FLAG,
	SETTING_TEXT,
	SETTING_NO_DEMANGLE,
	SETTING_MISSING_PROBES,
	SETTING_STACK_MODE,
};

#define FIELD(name) offsetof(struct script_config, name)

/* Old names come first, so that in the environment the current name wins. */
static const struct setting {
	const char *name;
	enum setting_kind kind;
	size_t offset;
	uint64_t most;
} settings[] = {
	{ "strlen", SETTING_NUMBER, FIELD(max_strlen), MAX_BLOB_CAPACITY },
	{ "map_keys_max", SETTING_NUMBER, FIELD(max_map_keys), INT32_MAX },
	{ "cat_bytes_max", SETTING_NUMBER, FIELD(max_cat_bytes), INT64_MAX },
	{ .name = "no_cpp_demangle", .kind = SETTING_NO_DEMANGLE },
	{ "max_strlen", SETTING_NUMBER, FIELD(max_strlen), MAX_BLOB_CAPACITY },
	{ "max_map_keys", SETTING_NUMBER, FIELD(max_map_keys), INT32_MAX },
	{ "max_cat_bytes", SETTING_NUMBER, FIELD(max_cat_bytes), INT64_MAX },
	{ "max_probes", SETTING_NUMBER, FIELD(max_probes), INT64_MAX },
	{ "perf_rb_pages", SETTING_NUMBER, FIELD(perf_rb_pages), 1 << 18 },
	{ "cpp_demangle", SETTING_FLAG, FIELD(cpp_demangle), 0 },
	{ "print_maps_on_exit", SETTING_FLAG, FIELD(print_maps_on_exit), 0 },
	{ "str_trunc_trailer", SETTING_TEXT, FIELD(str_trunc_trailer), 0 },
	{ .name = "missing_probes", .kind = SETTING_MISSING_PROBES },
	{ .name = "stack_mode", .kind = SETTING_STACK_MODE },
	{ .name = "cache_user_symbols" },
	{ .name = "lazy_symbolication" },
	{ .name = "license" },
	{ .name = "log_size" },
	{ .name = "max_bpf_progs" },
	{ .name = "max_type_res_iterations" },
	{ .name = "on_stack_limit" },
	{ .name = "probe_inline" },
	{ .name = "show_debug_info" },
	{ .name = "symbol_source" },
};

void config_set_defaults(struct script_config *config)
{
	*config = (struct script_config){ .print_maps_on_exit = true,
					  .cpp_demangle = true,
					  .max_strlen = 1024,
					  .max_cat_bytes = 10240,
					  .str_trunc_trailer = ".." };
}

static int find_choice(const char *value, const char *const choices[3])
{
	for (int i = 0; i < 3; i++) {
		if (!strcasecmp(value, choices[i]))
			return i;
	}
	return -1;
}

bool config_stack_style(const char *name, enum stack_style *style)
{
	int choice = find_choice(name, (const char *[]){ "bpftrace", "perf", "raw" });

	if (choice >= 0)
		*style = choice;
	return choice >= 0;
}

/* Returns NULL, or what the setting takes instead. */
static const char *apply(struct script_front *front, const struct setting *setting,
			 const char *value)
{
	struct script_config *config = &front->config;
	void *field = (char *)config + setting->offset;
	uint64_t number;
	int choice;

	switch (setting->kind) {
	case SETTING_NUMBER:
		if (!parameter_integer(value, &number) || !number || number > setting->most)
			return arena_printf(&front->arena, "a number from 1 to %" PRIu64,
					    setting->most);
		*(uint64_t *)field = number;
		return NULL;
	case SETTING_FLAG:
		return parameter_boolean(value, field) ? NULL : "true or false";
	case SETTING_NO_DEMANGLE:
		config->cpp_demangle = !strcmp(value, "0");
		return NULL;
	case SETTING_TEXT:
		*(const char **)field = value;
		return NULL;
	case SETTING_MISSING_PROBES:
		choice = find_choice(value, (const char *[]){ "error", "warn", "ignore" });
		if (choice < 0)
			return "error, warn or ignore";
		config->missing_probes = choice;
		return NULL;
	case SETTING_STACK_MODE:
		return config_stack_style(value, &config->stack_style) ? NULL
								       : "bpftrace, perf or raw";
	default:
		return NULL;
	}
}

int config_set(struct script_front *front, const char *name, const char *value, struct span span,
	       struct error *err)
{
	struct suggestion suggestion = { .wanted = name };

	if (!strncasecmp(name, PREFIX, strlen(PREFIX)))
		suggestion.wanted += strlen(PREFIX);
	if (!strncasecmp(suggestion.wanted, "unstable_", strlen("unstable_")))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		const char *wanted;

		if (strcasecmp(suggestion.wanted, settings[i].name) != 0)
			continue;
		wanted = apply(front, &settings[i], value);
		return wanted ? span_error(span, err, "%s takes %s, not '%s'", name, wanted, value)
			      : 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		suggestion_offer(&suggestion, settings[i].name);
	return span_error(span, err, "unknown setting %s%s", name,
			  suggestion_text(&suggestion, &front->arena));
}

int config_read_environment(struct script_front *front, struct error *err)
{
	int result = 0;

	for (size_t i = 0; i < ARRAY_SIZE(settings) && !result; i++) {
		const char *value;
		char name[64];

		snprintf(name, sizeof(name), PREFIX "%s", settings[i].name);
		for (char *letter = name; *letter; letter++)
			*letter = (char)toupper(*letter);
		value = getenv(name);
		if (value)
			result = config_set(front, name, value, (struct span){ 0 }, err);
	}
	return result;
}
