/* What the preprocessor's directives and the expansion of #defines share. */
#pragma once

#include "script/parser.h"

#define MAX_DEFINE_PARAMETERS 32

struct define {
	bool takes_arguments;
	const char **parameters;
	size_t parameter_count;
	const struct token *body;
	size_t body_length;
};

/* Replaces a name by its #define, among the tokens still to be read. False if it has none. */
bool expand_define(struct parser *parser, struct token *name);

/* The next token, after any directives. */
struct token preprocess_unexpanded(struct parser *parser);

/* Gives a number its text, which only # and ## need. */
struct token preprocess_spelled(struct parser *parser, struct token token);
