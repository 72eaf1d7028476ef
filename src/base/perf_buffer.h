#pragma once

#include <linux/perf_event.h>

#include "base/buffer.h"

/* Moves the whole records that a mapped perf event holds to the end of `out`. */
static inline void perf_buffer_take(struct perf_event_mmap_page *page, struct buffer *out)
{
	uint64_t size = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE) - page->data_tail;
	uint64_t start = page->data_tail % page->data_size;
	uint64_t unwrapped = size < page->data_size - start ? size : page->data_size - start;
	const char *data = (const char *)page + page->data_offset;

	buffer_add(out, data + start, unwrapped);
	buffer_add(out, data, size - unwrapped);
	__atomic_store_n(&page->data_tail, page->data_tail + size, __ATOMIC_RELEASE);
}
