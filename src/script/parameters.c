/* The script's command line: $1, $2, and --name=value for getopt(). */
#include <errno.h>
#include <strings.h>

#include "base/cstring.h"
#include "script/front.h"
#include "script/lexer.h"

static bool is_named(const char *parameter)
{
	return has_prefix(parameter, "--") && parameter[2];
}

const char *parameter_positional(const struct script_options *options, uint64_t number)
{
	for (size_t i = 0; i < options->parameter_count; i++) {
		if (!is_named(options->parameters[i]) && !--number)
			return options->parameters[i];
	}
	return NULL;
}

size_t parameter_positional_count(const struct script_options *options)
{
	size_t count = 0;

	for (size_t i = 0; i < options->parameter_count; i++)
		count += !is_named(options->parameters[i]);
	return count;
}

bool parameter_named(const struct script_options *options, const char *name, const char **value)
{
	for (size_t i = options->parameter_count; i--;) {
		const char *text = options->parameters[i], *end = strchrnul(text, '=');

		if (is_named(text) && (size_t)(end - text) == 2 + strlen(name) &&
		    has_prefix(text + 2, name)) {
			*value = *end ? end + 1 : NULL;
			return true;
		}
	}
	return false;
}

bool parameter_integer(const char *text, uint64_t *number)
{
	bool is_negative = *text == '-';

	text += is_negative;
	if (lexer_integer(text, strlen(text), number) || (is_negative && *number > 1ULL << 63))
		return false;
	if (is_negative)
		*number = -*number;
	return true;
}

bool parameter_boolean(const char *text, bool *value)
{
	*value = !strcasecmp(text, "true") || !strcmp(text, "1");
	return *value || !strcasecmp(text, "false") || !strcmp(text, "0");
}

/* The options that the script asks for, by name, each with its first getopt() call. */
static struct table known_options(const struct script_front *front)
{
	struct table options = { 0 };

	vec_for_each(each, &front->getopts) {
		const struct syntax_node *call = *each;

		if (call->child_count && call->children[0]->kind == SYNTAX_STRING &&
		    !table_get_name(&options, call->children[0]->name))
			table_set_name(&options, call->children[0]->name, call);
	}
	return options;
}

int parameters_check_names(struct script_front *front, struct error *err)
{
	struct table known = known_options(front);
	int result = 0;

	for (size_t i = 0; i < front->options.parameter_count && !result; i++) {
		const char *text = front->options.parameters[i];
		struct suggestion suggestion = { 0 };

		if (!is_named(text))
			continue;
		suggestion.wanted = arena_copy(&front->arena, text + 2, strcspn(text + 2, "="));
		if (table_get_name(&known, suggestion.wanted))
			continue;
		suggestion_offer_keys(&suggestion, &known);
		result = error_set(err, EINVAL, "the script has no getopt() for --%s%s",
				   suggestion.wanted, suggestion_text(&suggestion, &front->arena));
	}
	table_free(&known);
	return result;
}

void script_describe_options(const struct script *script, struct buffer *out)
{
	struct table known = known_options(script->front);

	table_for_each(entry, &known) {
		const struct syntax_node *call = entry->value;

		buffer_printf(out, "  --%s", (const char *)entry->key);
		if (call->child_count > 1 && call->children[1]->kind != SYNTAX_NAME)
			buffer_add_text(out, "=VALUE");
		if (call->child_count > 2 && call->children[2]->kind == SYNTAX_STRING)
			buffer_printf(out, "  %s", call->children[2]->name);
		if (call->child_count > 1) {
			struct span span = call->children[1]->span;

			buffer_printf(out, " (default: %.*s)", (int)(span.end - span.start),
				      span.source->text + span.start);
		}
		buffer_add_byte(out, '\n');
	}
	table_free(&known);
}
