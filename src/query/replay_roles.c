#include "query/replay_roles.h"

#include <errno.h>
#include <fnmatch.h>

#include "base/buffer.h"
#include "base/table.h"
#include "query/selection.h"

#define MAX_PROBES_NAMED 12

static bool matches(const char *pattern, const char *label)
{
	return !strcmp(pattern, label) || !fnmatch(pattern, label, 0);
}

/* `uprobe:FILE:FUNCTION` alone stands for the function's entry and its return. */
static enum role role_in_function(const char *pattern, const struct site *site)
{
	const char *wanted = strchrnul(pattern, ':'), *function = strchrnul(site->label, ':');

	if (site->kind == SITE_USDT || !matches(wanted, function))
		return ROLE_NONE;
	return site->kind == SITE_RETURN ? ROLE_END : ROLE_HIT;
}

enum role roles_of(const struct roles *roles, const struct recorded_probe *probe)
{
	bool is_latency = roles->query->is_latency;

	if (!roles->pattern_count)
		return is_latency && probe->shape.probe_index == PROBE_STOP ? ROLE_END : ROLE_HIT;
	if (is_latency && roles->pattern_count == 1)
		return role_in_function(roles->patterns[0], &probe->site);
	for (size_t i = 0; i < roles->pattern_count; i++)
		if (matches(roles->patterns[i], probe->shape.probe))
			return is_latency && i == PROBE_STOP ? ROLE_END : ROLE_HIT;
	return ROLE_NONE;
}

/* Appends the recording's probes to the message. */
static int name_probes(const struct recording *recording, struct error *err)
{
	struct buffer names = { 0 };
	struct table labels = { 0 };

	vec_for_each(probe, &recording->probes)
		table_intern(&labels, (*probe)->shape.probe, strlen((*probe)->shape.probe));
	for (size_t i = 0; i < labels.entries.count && i <= MAX_PROBES_NAMED; i++)
		buffer_printf(&names, "\n  %s",
			      i < MAX_PROBES_NAMED ? (const char *)labels.entries.items[i].key
						   : "and others");
	error_set(err, EINVAL, "%s. The recording has:%s", err->message, buffer_text(&names));
	buffer_free(&names);
	table_free(&labels);
	return -EINVAL;
}

static int check_patterns(const struct roles *roles, const struct recording *recording,
			  struct error *err)
{
	for (size_t i = 0; i < roles->pattern_count; i++) {
		bool is_found = false;

		vec_for_each(probe, &recording->probes)
			is_found |= matches(roles->patterns[i], (*probe)->shape.probe);
		if (!is_found) {
			error_set(err, EINVAL, "no recorded probe matches '%s'",
				  roles->patterns[i]);
			name_probes(recording, err);
			return -ENOENT;
		}
	}
	return 0;
}

static int check_pairs(struct roles *roles, const struct recording *recording, struct error *err)
{
	bool has_start = false, has_end = false, has_third = false;
	struct table entries = { 0 };

	roles->times_functions = true;
	vec_for_each(probe, &recording->probes) {
		const struct site *site = &(*probe)->site;

		has_third |= !roles->pattern_count && (*probe)->shape.probe_index > PROBE_STOP;
		if (roles_of(roles, *probe) != ROLE_HIT)
			continue;
		has_start = true;
		roles->times_functions &= site->kind == SITE_ENTRY;
		table_intern(&entries, site->name, strlen(site->name))->value = *probe;
	}
	vec_for_each(probe, &recording->probes) {
		const struct site *site = &(*probe)->site;

		if (roles_of(roles, *probe) != ROLE_END)
			continue;
		has_end = true;
		roles->times_functions &= site->kind == SITE_RETURN &&
					  table_get(&entries, site->name, strlen(site->name));
	}
	table_free(&entries);
	if (has_start && has_end && !has_third)
		return 0;
	error_set(err, EINVAL,
		  "--latency needs a START and an END: name them after the file, or record just "
		  "those two PROBEs (for a function, its uprobe and its uretprobe)");
	return name_probes(recording, err);
}

static int check_keys(const struct roles *roles, const struct recording *recording,
		      struct error *err)
{
	struct selection selection = { .query = roles->query };
	int result;

	vec_for_each(probe, &recording->probes) {
		enum role role = roles_of(roles, *probe);

		if (role != ROLE_NONE)
			vec_push(&selection.choices,
				 { &(*probe)->site, role == ROLE_END ? PROBE_STOP : PROBE_START });
	}
	result = selection_check_keys(&selection, err);
	vec_free(&selection.choices);
	return result;
}

int roles_check(struct roles *roles, const struct recording *recording, struct error *err)
{
	int result;

	/* Probes that waited for their file come later. */
	if (!recording->probes.count)
		return 0;
	result = check_patterns(roles, recording, err);
	if (!result && roles->query->is_latency)
		result = check_pairs(roles, recording, err);
	return result ? result : check_keys(roles, recording, err);
}

void roles_release(struct roles *roles)
{
	table_free(&roles->homes);
}

void roles_note_home(struct roles *roles, const struct site *site, enum role role)
{
	uint32_t key[] = { site->home, role };

	table_intern(&roles->homes, key, sizeof(key))->value = roles;
}

bool roles_share_home(const struct roles *roles, const struct site *site)
{
	uint32_t start[] = { site->home, ROLE_HIT }, end[] = { site->home, ROLE_END };

	return site->home && table_get(&roles->homes, start, sizeof(start)) &&
	       table_get(&roles->homes, end, sizeof(end));
}
