/* What the two halves of the C parser share. */
#pragma once

#include "script/layout.h"
#include "script/parser.h"

/* parse_c.c */
/* Passes over tokens, up to and including the one that closes an `opening` already taken. */
void parser_skip_nested(struct parser *parser, const char *opening, const char *closing);
void parser_require_complete(struct parser *parser, const struct type *type);
/* A function's type is void: only pointers to it matter. */
const struct type *parse_c_declarator(struct parser *parser, const struct type *type,
				      const char **name);

/* parse_c_tagged.c */
void parse_c_attributes(struct parser *parser, struct c_attributes *attributes);
const struct type *parse_c_tagged(struct parser *parser);
/* A number too wide to compute with: it only takes its room in a struct. */
const struct type *c_opaque_number(struct parser *parser, const char *name);
