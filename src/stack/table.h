/* From a file to its unwind table. bpf/unwind.h has the layout. */
#pragma once

#include "base/table.h"
#include "bpf/unwind.h"
#include "target/image.h"

/* The rules of all tables, each once. A rule's number is its position. */
struct rule_set {
	struct table numbers;
	VEC(struct unwind_rule) rules;
};

void rule_set_init(struct rule_set *set);
void rule_set_free(struct rule_set *set);

struct unwind_table {
	VEC(uint32_t) words;
	uint32_t page_count; /* 0 if the file has no rules at all */
};

void unwind_table_build(struct image *image, struct rule_set *set, struct unwind_table *table);
