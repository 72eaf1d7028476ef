/* Text to tokens, one at a time. */
#pragma once

#include "script/ast.h"

enum token_kind {
	TOKEN_END,
	TOKEN_ERROR, /* `text` says why; it counts only if the parser gets that far */
	TOKEN_INTEGER,
	TOKEN_FLOAT,
	TOKEN_STRING, /* `text`, unescaped, of length `number` */
	TOKEN_NAME,
	TOKEN_VARIABLE,
	TOKEN_PARAMETER,
	TOKEN_MAP,
	TOKEN_PUNCTUATION,
};

struct token {
	enum token_kind kind;
	bool starts_line;
	struct span span;
	const char *text; /* never NULL */
	uint64_t number;
	const struct expansion *expansion; /* the #defines that it came out of */
};

struct lexer {
	const struct source *source;
	struct arena *arena;
	uint32_t position;
	bool stops_at_newline; /* within a # line */
	bool is_mid_line;
	bool follows_dot; /* so that $t.0.1 holds no float */
};

struct token lexer_next(struct lexer *lexer);

/* Moves over white space and comments. False at a comment that never ends. */
bool lexer_skip_space(struct lexer *lexer);

/* The value of a whole integer literal. Returns NULL, or why it is none. */
const char *lexer_integer(const char *text, size_t length, uint64_t *number);

static inline bool token_is(const struct token *token, const char *text)
{
	return (token->kind == TOKEN_PUNCTUATION || token->kind == TOKEN_NAME) &&
	       token->text[0] == text[0] && !__builtin_strcmp(token->text, text);
}
