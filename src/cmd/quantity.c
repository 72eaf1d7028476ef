#include "cmd/quantity.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdbool.h>
#include <strings.h>

#include "base/clock.h"

struct unit {
	const char *name;
	uint64_t factor;
};

/* Digits, a fraction and a unit, which together must make a whole number that fits. */
static bool read_quantity(const char *text, const struct unit *units, uint64_t *result)
{
	unsigned __int128 digits = 0, divisor = 1;
	bool has_digits = false, in_fraction = false;

	for (; isdigit((unsigned char)*text) || (*text == '.' && !in_fraction); text++) {
		if (*text == '.') {
			in_fraction = true;
			continue;
		}
		has_digits = true;
		digits = digits * 10 + (*text - '0');
		divisor *= in_fraction ? 10 : 1;
		if (digits > UINT64_MAX || divisor > UINT64_MAX)
			return false;
	}
	while (units->name && strcasecmp(units->name, text) != 0)
		units++;
	digits *= units->factor;
	*result = digits / divisor;
	return has_digits && units->name && digits % divisor == 0 && digits / divisor <= UINT64_MAX;
}

int parse_duration(const char *option, const char *text, uint64_t *ns, struct error *err)
{
	static const struct unit units[] = {
		{ "ns", 1 },
		{ "us", 1000 },
		{ "ms", MILLISECOND_NS },
		{ "s", SECOND_NS },
		{ "", SECOND_NS },
		{ "m", 60 * SECOND_NS },
		{ "h", 3600 * SECOND_NS },
		{ "d", 86400 * SECOND_NS },
		{ 0 },
	};

	if (!read_quantity(text, units, ns) || !*ns || *ns > INT64_MAX)
		return error_set(err, EINVAL,
				 "%s needs a duration such as 500ms, 10s or 2m, not '%s'", option,
				 text);
	return 0;
}

int parse_count(const char *option, const char *text, uint64_t least, uint64_t most,
		uint64_t *count, struct error *err)
{
	static const struct unit units[] = { { "", 1 }, { 0 } };

	if (!read_quantity(text, units, count) || *count < least || *count > most)
		return error_set(err, EINVAL,
				 "%s needs a whole number from %" PRIu64 " to %" PRIu64
				 ", not '%s'",
				 option, least, most, text);
	return 0;
}

int parse_size(const char *option, const char *text, uint64_t least, uint64_t most, uint64_t *bytes,
	       struct error *err)
{
	static const struct unit units[] = {
		{ "", 1 },
		{ "k", 1 << 10 },
		{ "kb", 1 << 10 },
		{ "kib", 1 << 10 },
		{ "m", 1 << 20 },
		{ "mb", 1 << 20 },
		{ "mib", 1 << 20 },
		{ "g", 1 << 30 },
		{ "gb", 1 << 30 },
		{ "gib", 1 << 30 },
		{ 0 },
	};

	if (!read_quantity(text, units, bytes) || *bytes < least || *bytes > most)
		return error_set(err, EINVAL,
				 "%s needs a size from %" PRIu64 " to %" PRIu64
				 " bytes, such as 4096, 64K or 8M, not '%s'",
				 option, least, most, text);
	return 0;
}

int parse_pid(const char *option, const char *text, pid_t *pid, struct error *err)
{
	uint64_t number;

	if (parse_count(option, text, 1, INT_MAX, &number, err))
		return error_set(err, EINVAL, "%s needs one process id, not '%s'", option, text);
	*pid = (pid_t)number;
	return 0;
}
