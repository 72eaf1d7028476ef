/* Config blocks and BPFTRACE_* variables. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "script/builtins.h"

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

#define FIELD(name) .offset = offsetof(struct script_config, name)
#define OLD_NAMES 4

static const char *const stack_styles[] = { "bpftrace", "perf", "raw", "build_id", NULL };
static const char *const missing_probe_policies[] = { "error", "warn", "ignore", NULL };

/* Old names come first, so that in the environment the current name wins. */
static const struct setting {
	const char *name;
	enum setting_kind kind;
	size_t offset;
	uint64_t most;
	const char *preset; /* of an ignored one that `config` has */
} settings[] = {
	{ "strlen", SETTING_NUMBER, FIELD(max_strlen), .most = MAX_BLOB_CAPACITY },
	{ "map_keys_max", SETTING_NUMBER, FIELD(max_map_keys), .most = INT32_MAX },
	{ "cat_bytes_max", SETTING_NUMBER, FIELD(max_cat_bytes), .most = INT64_MAX },
	{ .name = "no_cpp_demangle", .kind = SETTING_NO_DEMANGLE },
	{ "max_strlen", SETTING_NUMBER, FIELD(max_strlen), .most = MAX_BLOB_CAPACITY },
	{ "max_map_keys", SETTING_NUMBER, FIELD(max_map_keys), .most = INT32_MAX },
	{ "max_cat_bytes", SETTING_NUMBER, FIELD(max_cat_bytes), .most = INT64_MAX },
	{ "max_probes", SETTING_NUMBER, FIELD(max_probes), .most = INT64_MAX },
	{ "perf_rb_pages", SETTING_NUMBER, FIELD(perf_rb_pages), .most = 1 << 18 },
	{ "cpp_demangle", SETTING_FLAG, FIELD(cpp_demangle) },
	{ "print_maps_on_exit", SETTING_FLAG, FIELD(print_maps_on_exit) },
	{ "str_trunc_trailer", SETTING_TEXT, FIELD(str_trunc_trailer) },
	{ .name = "missing_probes", .kind = SETTING_MISSING_PROBES },
	{ .name = "stack_mode", .kind = SETTING_STACK_MODE },
	{ "show_debug_info", SETTING_FLAG, FIELD(show_debug_info) },
	{ .name = "cache_user_symbols", .preset = "PER_PROGRAM" },
	{ .name = "lazy_symbolication", .preset = "false" },
	{ .name = "license", .preset = "GPL" },
	{ .name = "log_size", .preset = "1000000" },
	{ .name = "max_bpf_progs", .preset = "1024" },
	{ .name = "on_stack_limit", .preset = "32" },
	{ .name = "unstable_dw_ustack", .preset = "enable" },
	{ .name = "unstable_tseries", .preset = "enable" },
	{ .name = "max_type_res_iterations" },
	{ .name = "probe_inline" },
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

static int find_choice(const char *value, const char *const *choices)
{
	for (int i = 0; choices[i]; i++) {
		if (!strcasecmp(value, choices[i]))
			return i;
	}
	return -1;
}

bool config_stack_style(const char *name, enum stack_style *style)
{
	int choice = find_choice(name, stack_styles);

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
		choice = find_choice(value, missing_probe_policies);
		if (choice < 0)
			return "error, warn or ignore";
		config->missing_probes = choice;
		return NULL;
	case SETTING_STACK_MODE:
		return config_stack_style(value, &config->stack_style) ? NULL : STACK_STYLE_NAMES;
	default:
		table_set_name(&front->setting_texts, setting->name, value);
		return NULL;
	}
}

int config_set(struct script_front *front, const char *name, const char *value, struct span span,
	       struct error *err)
{
	struct suggestion suggestion = { .wanted = name };

	if (!strncasecmp(name, PREFIX, strlen(PREFIX)))
		suggestion.wanted += strlen(PREFIX);
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		const char *wanted;

		if (strcasecmp(suggestion.wanted, settings[i].name) != 0)
			continue;
		wanted = apply(front, &settings[i], value);
		return wanted ? span_error(span, err, "%s takes %s, not '%s'", name, wanted, value)
			      : 0;
	}
	if (!strncasecmp(suggestion.wanted, "unstable_", strlen("unstable_")))
		return 0;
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

bool config_forbids(struct script_front *front, const char *feature)
{
	char name[64];
	const char *text;

	snprintf(name, sizeof(name), "unstable_%s", feature);
	text = table_get_name(&front->setting_texts, name);
	return text && !strcasecmp(text, "error");
}

/* Of its preset's type. */
static struct node *ignored_value(struct checker *checker, const struct setting *setting)
{
	const char *text = table_get_name(&checker->front->setting_texts, setting->name);
	uint64_t number;
	bool flag;

	text = text ? text : setting->preset;
	if (parameter_boolean(setting->preset, &flag) && parameter_boolean(text, &flag))
		return node_constant(checker, &type_bool, flag);
	return parameter_integer(text, &number) ? node_literal(checker, number, false)
						: node_string(checker, text);
}

static struct node *setting_value(struct checker *checker, const struct setting *setting)
{
	struct script_config config = checker->front->config;
	const void *field = (const char *)&config + setting->offset;

	if (!config.max_map_keys)
		config.max_map_keys = DEFAULT_MAP_ENTRIES;
	switch (setting->kind) {
	case SETTING_NUMBER:
		return node_literal(checker, *(const uint64_t *)field, false);
	case SETTING_FLAG:
		return node_constant(checker, &type_bool, *(const bool *)field);
	case SETTING_TEXT:
		return node_string(checker, *(const char *const *)field);
	case SETTING_MISSING_PROBES:
		return node_string(checker, missing_probe_policies[config.missing_probes]);
	case SETTING_STACK_MODE:
		return node_string(checker, stack_styles[config.stack_style]);
	default:
		return ignored_value(checker, setting);
	}
}

struct node *builtin_config(struct checker *checker, const struct builtin_call *call)
{
	struct node *values[ARRAY_SIZE(settings)];
	const char *names[ARRAY_SIZE(settings)];
	size_t count = 0;

	(void)call;
	for (size_t i = OLD_NAMES; i < ARRAY_SIZE(settings); i++) {
		if (settings[i].kind == SETTING_IGNORED && !settings[i].preset)
			continue;
		names[count] = settings[i].name;
		values[count++] = setting_value(checker, &settings[i]);
	}
	return make_tuple(checker, values, names, count);
}
