#include "base/similar.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

#define LONGEST_NAME 128

size_t edit_distance(const char *left, const char *right)
{
	size_t length = strlen(right), row[LONGEST_NAME + 1];

	if (length > LONGEST_NAME || strlen(left) > LONGEST_NAME)
		return SIZE_MAX;
	for (size_t i = 0; i <= length; i++)
		row[i] = i;
	for (; *left; left++) {
		size_t diagonal = row[0]++;

		for (size_t i = 1; i <= length; i++) {
			size_t changed = diagonal + (tolower((unsigned char)*left) !=
						     tolower((unsigned char)right[i - 1]));
			size_t skipped = 1 + (row[i] < row[i - 1] ? row[i] : row[i - 1]);

			diagonal = row[i];
			row[i] = changed < skipped ? changed : skipped;
		}
	}
	return row[length];
}
