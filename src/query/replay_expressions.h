/* --filter, --sum, --hist and --pair-by on recorded events, checked as for a live run. */
#pragma once

#include "query/query.h"
#include "query/rows.h"
#include "recording/reader.h"
#include "script/eval.h"

struct expressions;

struct expression_values {
	bool passes;		 /* --filter */
	bool is_unreadable;	 /* --filter, --sum or --hist needed a value that was not read */
	bool is_pair_unreadable; /* the same for --pair-by */
	struct sample sum, hist;
	struct eval_value pair; /* valid until the next evaluation */
};

/* NULL if the query has no expression. -EINVAL for one that is wrong. Free it either way. */
int expressions_new(const struct query *query, struct expressions **expressions, struct error *err);
void expressions_free(struct expressions *expressions);

/* Bind probes, then check. The end of a span is asked only for --pair-by. */
void expressions_bind(struct expressions *expressions, struct recorded_probe *probe, bool is_end);
int expressions_check(struct expressions *expressions, struct error *err);

/* -EINVAL if an expression needs what was not recorded. */
int expressions_evaluate(struct expressions *expressions, const struct event *event,
			 struct expression_values *values, struct error *err);
