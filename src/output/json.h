/* The parts of the JSON format that the timeline shares. */
#pragma once

#include "base/buffer.h"
#include "output/event.h"

void json_value(struct buffer *out, const struct value *value);

/* The members "errors" and "truncated", each after a comma, if any value needs them. */
void json_marks(struct buffer *out, const char *const *names, const struct value *values,
		size_t count);
