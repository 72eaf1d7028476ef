/*
 * Recursive descent. The first error sticks: after it every token is the end of the text, so the
 * parse functions unwind by themselves and never return NULL.
 */
#pragma once

#include "script/front.h"
#include "script/lexer.h"

#define LOOKAHEAD 8

/* What a text shares with the headers that it includes. */
struct parse {
	struct script_front *front;
	struct unit *unit; /* NULL for a site's C definitions */
	struct c_scope *scope;
	struct error *err;
	bool failed;
	uint32_t depth;
	size_t expanded_tokens, syntax_nodes;
	size_t included_bytes, included_count;
	struct table included_once, imported; /* by path */
};

struct conditional {
	struct span span;
	bool was_taken;
};

struct parser {
	struct parse *parse;
	struct arena *arena;
	struct lexer lexer;
	struct token ahead[LOOKAHEAD];
	size_t ahead_count;
	struct span previous;	   /* of the last token taken */
	VEC(struct token) pending; /* from a #define, last first */
	uint32_t argument_depth;   /* of #defines within the arguments of others */
	VEC(struct conditional) conditionals;
	uint32_t include_depth;
	uint32_t packing; /* #pragma pack, or 0 */
	VEC(uint32_t) pushed_packings;
	bool in_condition; /* of #if */
	bool in_predicate;
	const struct syntax_node *signature; /* of the macro whose body this is, or NULL */
};

struct syntax_list {
	struct syntax_node **items;
	size_t count, capacity;
};

/* parser.c */
struct parser parser_open(struct parse *parse, const struct source *source);
void parser_close(struct parser *parser);
/* Frees what the parse holds, and gives its result. */
int parse_finish(struct parse *parse);
void parser_fail(struct parser *parser, struct span span, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void parser_fail_expecting(struct parser *parser, const char *what);
const struct token *parser_peek(struct parser *parser, size_t distance);
struct token parser_take(struct parser *parser);
struct token parser_take_kind(struct parser *parser, enum token_kind kind, const char *what);
bool parser_sees(struct parser *parser, const char *text);
bool parser_accept(struct parser *parser, const char *text);
void parser_expect(struct parser *parser, const char *text);
/* Takes the closing token; else tells whether the text goes on. */
bool parser_continues_until(struct parser *parser, const char *closing);
/* Every recursion goes between these. */
void parser_descend(struct parser *parser);
void parser_ascend(struct parser *parser);
/* A node that reaches from `start` to the last token taken. */
struct syntax_node *syntax_new(struct parser *parser, enum syntax_kind kind, struct span start,
			       struct syntax_node *const *children, size_t count);
/* The same, and frees the list. */
struct syntax_node *syntax_from_list(struct parser *parser, enum syntax_kind kind,
				     struct span start, struct syntax_list *list);

#define SYNTAX(parser, kind, start, ...)                                         \
	syntax_new(parser, kind, start, (struct syntax_node *[]){ __VA_ARGS__ }, \
		   sizeof((struct syntax_node *[]){ __VA_ARGS__ }) / sizeof(struct syntax_node *))

/* preprocess.c */
struct token preprocess_next(struct parser *parser);

/* include.c */
void include_header(struct parser *parser, const char *name, bool is_quoted, struct span span);

/* Takes in a script, a header or a folder of them, each once. */
void import_script(struct parser *parser, const char *name, struct span span);
/* What a C compiler defines, so that a header's #ifs choose the machine's layout. */
void include_predefined(struct parser *parser);

/* parse_c.c */
bool parser_sees_type(struct parser *parser, size_t distance);
/* Qualifiers, and a type's name or definition. */
const struct type *parse_c_specifiers(struct parser *parser);
void parse_c_qualifiers(struct parser *parser);
/* A definition in a script, where the semicolon after a closing brace is optional. */
void parse_c_definition(struct parser *parser);
/* The rest of the text, as a header. */
void parse_c_text(struct parser *parser);
int64_t parse_c_constant(struct parser *parser);
int parse_site_definitions(struct script_front *front, struct c_scope *scope, const char *text,
			   struct error *err);
int parse_site_type(struct script_front *front, struct c_scope *scope, const char *text,
		    const struct type **type, struct error *err);

/* parse_expression.c */
struct syntax_node *parse_expression(struct parser *parser);
struct syntax_node *parse_unary(struct parser *parser);
/* The next token as a node without children. */
struct syntax_node *parse_leaf(struct parser *parser, enum syntax_kind kind);
/* Whether the token is an operator followed by `=`, and which. */
bool token_is_update(const struct token *token, enum operation *operation);
const char *operation_text(enum operation operation);

/* parse_type.c */
struct syntax_node *parse_type(struct parser *parser);
/* After `let $name:`, where a string's size does not count its NUL. */
struct syntax_node *parse_variable_type(struct parser *parser);
/* Either is taken as a type: an expression stands for its own. */
struct syntax_node *parse_type_or_expression(struct parser *parser);
/* Of a call: an expression, or a type that cannot be taken for one. */
struct syntax_node *parse_argument(struct parser *parser);
bool parser_sees_cast(struct parser *parser);

/* parse_statement.c */
struct syntax_node *parse_block(struct parser *parser);
struct syntax_node *parse_if(struct parser *parser);

/* parse_probe.c: reads raw text from the next token on. `clause` is NULL to pass over it. */
void parse_probes(struct parser *parser, struct clause *clause);

/* parse_program.c */
void parse_items(struct parser *parser);
int parse_text(struct script_front *front, struct unit *unit, struct text text, struct error *err);
