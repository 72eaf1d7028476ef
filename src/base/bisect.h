#pragma once

#include <stddef.h>

/*
 * How many items at the front of a VEC meet the condition, in which `item` points to one. All
 * that meet it must come before all that do not.
 */
#define vec_bisect(item, vec, condition)                                            \
	({                                                                          \
		size_t low_ = 0, high_ = (vec)->count;                              \
                                                                                    \
		while (low_ < high_) {                                              \
			size_t middle_ = low_ + (high_ - low_) / 2;                 \
			__typeof__((vec)->items[0]) *item = &(vec)->items[middle_]; \
                                                                                    \
			if (condition)                                              \
				low_ = middle_ + 1;                                 \
			else                                                        \
				high_ = middle_;                                    \
		}                                                                   \
		low_;                                                               \
	})
