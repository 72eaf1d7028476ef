/* test:NAME and bench:NAME, which tell user space when they begin and how they end. */
#include "script/builtins.h"

#define BENCH_ROUNDS 100000

static struct node *now(struct checker *checker)
{
	return node_call(checker, BUILTIN_MONOTONIC_NS, TYPE_INT64, NULL, 0);
}

static struct node *report(struct checker *checker, enum action_kind kind, struct node *result)
{
	struct action action = { .kind = kind,
				 .text = strchr(checker->job->handler.timed->text, ':') + 1 };

	return node_action(checker, action, CHILDREN(node_convert(checker, result, TYPE_INT64)));
}

static struct node *mean_time(struct checker *checker)
{
	const struct job *job = checker->job;
	struct node *rounds = node_binary(checker, OP_ADD, node_variable(checker, job->bench_round),
					  node_constant(checker, TYPE_INT64, 1));

	return node_binary(checker, OP_DIVIDE,
			   node_binary(checker, OP_SUBTRACT, now(checker),
				       node_variable(checker, job->bench_start)),
			   rounds);
}

struct node *end_trial(struct checker *checker, struct node *status)
{
	struct node *end = checker->front->options.mode == SCRIPT_TESTS
				   ? report(checker, ACTION_TEST_END, as_integer(checker, status))
				   : report(checker, ACTION_BENCH_END, mean_time(checker));

	return node_sequence(checker,
			     CHILDREN(end, node_of(checker, NODE_RETURN, &type_void, NULL, 0)));
}

static struct node *check_rounds(struct checker *checker, const struct syntax_node *body)
{
	struct node model = { .kind = NODE_FOR_RANGE, .type = &type_void };
	struct job *job = checker->job;
	struct node *rounds;

	job->bench_start = variable_new(checker, TYPE_INT64);
	model.variable = job->bench_round = variable_new(checker, TYPE_INT64);
	rounds = node_new(checker, model,
			  CHILDREN(node_constant(checker, TYPE_INT64, 0),
				   node_constant(checker, TYPE_INT64, BENCH_ROUNDS),
				   check_syntax(checker, body, false)));
	return node_sequence(
		checker, CHILDREN(node_assign(checker, job->bench_start, now(checker)), rounds));
}

struct node *check_trial(struct checker *checker, const struct syntax_node *body)
{
	bool is_benchmark = checker->front->options.mode == SCRIPT_BENCHMARKS;
	struct node *begin =
		report(checker, ACTION_TRIAL_BEGIN, node_literal(checker, is_benchmark, false));
	struct node *work =
		is_benchmark ? check_rounds(checker, body) : check_syntax(checker, body, false);
	struct node *end = end_trial(checker, node_literal(checker, 0, false));

	return node_sequence(checker, CHILDREN(begin, work, end));
}
