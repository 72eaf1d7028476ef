/* Builtins that make and examine strings, buffers and other values. */
#include <arpa/inet.h>
#include <sys/param.h>

#include "script/builtins.h"

#define MAC_SIZE 6
#define HIGHEST_KERNEL_ERROR 4095

static struct node *cut_constant(struct checker *checker, const struct node *string, uint64_t start,
				 uint64_t length)
{
	start = MIN(start, string->length);
	length = MIN(length, string->length - start);
	check_spend(checker, length / sizeof(*string));
	return node_string(checker,
			   arena_copy(checker->arena, (const char *)string->bytes + start, length));
}

static struct node *check_string_or_place(struct checker *checker, const struct syntax_node *syntax)
{
	return syntax->kind == SYNTAX_PARAMETER
		       ? check_string(checker, syntax)
		       : name_as_string(checker, check_place(checker, syntax));
}

/* str($1) is the parameter's text, and str($1 + 2) the text from its third byte on. */
static struct node *check_str_source(struct checker *checker, const struct syntax_node *syntax)
{
	struct node *text;
	int64_t start;

	if (syntax->kind != SYNTAX_BINARY || syntax->operation != OP_ADD ||
	    syntax->children[0]->kind != SYNTAX_PARAMETER)
		return check_string_or_place(checker, syntax);
	text = check_string(checker, syntax->children[0]);
	if (!text ||
	    !check_constant_between(checker, syntax->children[1], 0, (int64_t)text->length, &start))
		return NULL;
	return cut_constant(checker, text, start, UINT64_MAX);
}

static const struct type *byte_array(struct checker *checker, uint32_t size)
{
	return type_array(checker->front, type_integer(1, false), size);
}

static bool is_byte_array(const struct type *type)
{
	return type->kind == TYPE_ARRAY && type->element->kind == TYPE_INTEGER &&
	       type->element->size == 1;
}

/* From a string, a byte array or an address. */
static struct node *as_string(struct checker *checker, struct node *source)
{
	if (!source || source->type->kind == TYPE_STRING)
		return source;
	if (is_byte_array(source->type) && source->kind != NODE_LOAD)
		return node_convert(checker, source,
				    type_blob(checker->front, TYPE_STRING, source->type->size));
	/* As with an index, a length of 0 or 1 says that more follows. */
	return read_blob(checker, BUILTIN_STRING, TYPE_STRING, as_address(checker, source),
			 is_byte_array(source->type) && source->type->size > 1,
			 node_literal(checker, source->type->size, false));
}

/* The start of a value that has already been read. */
static struct node *cut_value(struct checker *checker, struct node *blob,
			      const struct syntax_node *syntax)
{
	struct node *length = check_length(checker, check_value(checker, syntax));
	const struct type *type;

	if (!blob || !length)
		return NULL;
	type = blob->type;
	if (length->kind == NODE_CONSTANT)
		type = type_blob(checker->front, type->kind, MIN(length->number, type->size));
	if (length->kind == NODE_CONSTANT && blob->kind == NODE_BYTES && type->kind == TYPE_STRING)
		return cut_constant(checker, blob, 0, length->number);
	return node_call(checker, BUILTIN_PREFIX, type, CHILDREN(blob, length));
}

static bool is_already_read(const struct node *source)
{
	return type_is_blob(source->type) ||
	       (source->type->kind == TYPE_ARRAY && source->kind != NODE_LOAD);
}

struct node *builtin_str(struct checker *checker, const struct builtin_call *call)
{
	struct node *source = check_str_source(checker, call->arguments[0]);

	if (call->count == 1)
		return as_string(checker, source);
	source = without_format(checker, source);
	if (source && is_already_read(source))
		return cut_value(checker, as_string(checker, source), call->arguments[1]);
	source = as_address(checker, source);
	return read_blob(checker, BUILTIN_STRING, TYPE_STRING, source, true,
			 check_value(checker, call->arguments[1]));
}

struct node *builtin_buf(struct checker *checker, const struct builtin_call *call)
{
	struct node *source = check_place(checker, call->arguments[0]), *length;

	if (call->count > 1)
		source = without_format(checker, source);
	if (!source)
		return NULL;
	if (is_already_read(source)) {
		source = node_convert(checker, source,
				      type_blob(checker->front, TYPE_BUFFER, source->type->size));
		return call->count == 1 ? source : cut_value(checker, source, call->arguments[1]);
	}
	if (call->count > 1)
		length = check_value(checker, call->arguments[1]);
	else if (source->type->kind == TYPE_ARRAY)
		length = node_literal(checker, source->type->size, false);
	else
		return check_fail(checker, checker->span,
				  "buf() needs a length, unless it is given an array");
	return read_blob(checker, BUILTIN_BYTES, TYPE_BUFFER, as_address(checker, source), true,
			 length);
}

/* A plain integer is not taken for an address here: that is more likely a mistake. */
static struct node *from_string_like(struct checker *checker, struct node *source)
{

	if (source && source->type->kind != TYPE_STRING && source->type->kind != TYPE_POINTER &&
	    !is_byte_array(source->type))
		return check_fail_type(checker, source,
				       "a string (str() reads one from an address)");
	return as_string(checker, source);
}

struct node *builtin_strlen(struct checker *checker, const struct builtin_call *call)
{
	struct node *source = check_string_or_place(checker, call->arguments[0]);

	if (source && source->type->kind != TYPE_BUFFER)
		source = from_string_like(checker, source);
	return node_call(checker, BUILTIN_LENGTH, TYPE_UINT64, &source, 1);
}

struct node *builtin_strcap(struct checker *checker, const struct builtin_call *call)
{
	struct node *source = check_unevaluated(checker, call->arguments[0]);

	source = name_as_string(checker, source);
	if (!source)
		return NULL;
	if (source->type->kind == TYPE_POINTER)
		return builtin_default_str_length(checker, call);
	if (source->type->kind != TYPE_STRING && !is_byte_array(source->type))
		return check_fail_type(checker, source, "a string");
	return node_literal(checker, source->type->size + (source->type->kind == TYPE_STRING),
			    false);
}

static bool check_two_strings(struct checker *checker, const struct builtin_call *call,
			      struct node **strings)
{
	for (int i = 0; i < 2; i++)
		strings[i] = from_string_like(checker,
					      check_string_or_place(checker, call->arguments[i]));
	return strings[0] && strings[1];
}

struct node *builtin_strncmp(struct checker *checker, const struct builtin_call *call)
{
	struct node *operands[3];

	check_two_strings(checker, call, operands);
	operands[2] = as_wide_integer(checker, check_value(checker, call->arguments[2]));
	return node_call(checker, BUILTIN_STRNCMP, TYPE_INT64, operands, 3);
}

struct node *builtin_strstr(struct checker *checker, const struct builtin_call *call)
{
	struct node *strings[2];

	check_two_strings(checker, call, strings);
	return node_call(checker, BUILTIN_STRSTR, TYPE_INT64, strings, 2);
}

struct node *builtin_strcontains(struct checker *checker, const struct builtin_call *call)
{
	return node_binary(checker, OP_GREATER_EQUAL, builtin_strstr(checker, call),
			   node_constant(checker, TYPE_INT64, 0));
}

struct node *builtin_strcat(struct checker *checker, const struct builtin_call *call)
{
	uint32_t capacity, wanted, limit = checker->front->config.max_strlen;
	struct node *strings[2];

	if (!check_two_strings(checker, call, strings))
		return NULL;
	wanted = strings[0]->type->size + strings[1]->type->size;
	/* By doubling, so that `$s = strcat($s, ...)` settles in a few passes. */
	for (capacity = 16; capacity < wanted; capacity *= 2)
		;
	limit = MAX(limit, MAX(strings[0]->type->size, strings[1]->type->size));
	return node_call(checker, BUILTIN_STRCAT,
			 type_blob(checker->front, TYPE_STRING, MIN(capacity, limit)), strings, 2);
}

struct node *builtin_globmatch(struct checker *checker, const struct builtin_call *call)
{
	struct node *strings[2];

	return check_two_strings(checker, call, strings)
		       ? call_library(checker, call->syntax, strings)
		       : NULL;
}

/* What a pointer points at, or else the value's own bytes. */
static struct node *bytes_of(struct checker *checker, struct node *value, struct node *count)
{
	if (!value)
		return NULL;
	if (value->type->kind == TYPE_POINTER)
		return read_blob(checker, BUILTIN_BYTES, TYPE_BUFFER, as_address(checker, value),
				 true, count);
	if (type_is_integral(value->type))
		value = node_convert(checker, value, byte_array(checker, value->type->size));
	else if (value->type->kind == TYPE_STRUCT && as_value(checker, value))
		value = node_convert(checker, value, byte_array(checker, value->type->size));
	else if (value->type->kind != TYPE_ARRAY && value->type->kind != TYPE_STRING &&
		 value->type->kind != TYPE_BUFFER)
		return check_fail_type(checker, value, "a pointer, an integer, a string or C data");
	return value && as_value(checker, value)
		       ? node_convert(checker, value,
				      type_blob(checker->front, TYPE_BUFFER, value->type->size))
		       : NULL;
}

struct node *builtin_memcmp(struct checker *checker, const struct builtin_call *call)
{
	struct node *operands[3] = { [2] = as_wide_integer(
					     checker, check_value(checker, call->arguments[2])) };
	bool is_constant = operands[2] && node_is_constant(operands[2]);
	struct node *hold = is_constant ? node_nothing(checker) : node_hold(checker, &operands[2]);

	for (int i = 0; i < 2; i++)
		operands[i] =
			bytes_of(checker, check_place(checker, call->arguments[i]), operands[2]);
	return node_sequence(checker,
			     CHILDREN(hold, call_library(checker, call->syntax, operands)));
}

/* A string has its NUL, and more of them up to the length. */
struct node *builtin_write_user(struct checker *checker, const struct builtin_call *call)
{
	struct node *address = as_address(checker, check_place(checker, call->arguments[0]));
	struct node *source = check_place(checker, call->arguments[1]);
	struct node *length = check_length(checker, check_value(checker, call->arguments[2])),
		    *hold;
	uint32_t room = checker->front->config.max_strlen;

	if (!source || !length)
		return NULL;
	if (length->kind == NODE_CONSTANT)
		room = MIN(length->number, MAX_BLOB_CAPACITY);
	if (source->type->kind == TYPE_STRING)
		source = node_convert(checker, source, byte_array(checker, room));
	if (source && source->type->kind == TYPE_POINTER)
		return node_call(checker, BUILTIN_WRITE, &type_bool,
				 CHILDREN(address, bytes_of(checker, source, length)));
	if (source && source->type->kind != TYPE_ARRAY)
		return check_fail_type(checker, source, "a pointer, an array or a string");
	hold = node_hold(checker, &source);
	source = read_blob(checker, BUILTIN_BYTES, TYPE_BUFFER,
			   as_address(checker, address_of_held(checker, source)), true, length);
	return node_sequence(checker, CHILDREN(hold, node_call(checker, BUILTIN_WRITE, &type_bool,
							       CHILDREN(address, source))));
}

struct node *builtin_is_err(struct checker *checker, const struct builtin_call *call)
{
	struct node *address = check_integer(checker, call->arguments[0]);

	return node_binary(checker, OP_GREATER_EQUAL, node_convert(checker, address, TYPE_UINT64),
			   node_constant(checker, TYPE_UINT64, -HIGHEST_KERNEL_ERROR));
}

struct node *builtin_strerror(struct checker *checker, const struct builtin_call *call)
{
	return node_convert(checker, check_integer(checker, call->arguments[0]), &type_errno);
}

struct node *builtin_syscall_name(struct checker *checker, const struct builtin_call *call)
{
	return node_convert(checker, check_integer(checker, call->arguments[0]), &type_syscall);
}

static uint64_t intern_string(struct checker *checker, const char *text)
{
	struct script *script = checker->script;
	struct table_entry *entry =
		table_intern(&checker->front->string_indexes, text, strlen(text));

	if (!entry->value) {
		entry->value =
			arena_copy(&checker->front->arena, &script->strings.count, sizeof(size_t));
		vec_push(&script->strings, (const char *)entry->key);
	}
	return *(const size_t *)entry->value;
}

/* A number that user space shows with the help of a text. */
static struct node *with_text(struct checker *checker, const struct type *type, const char *text,
			      struct node *number)
{
	if (!text)
		return NULL;
	return node_of(checker, NODE_TUPLE, type,
		       CHILDREN(node_constant(checker, TYPE_UINT64, intern_string(checker, text)),
				node_convert(checker, number, TYPE_UINT64)));
}

struct node *builtin_cgroup_path(struct checker *checker, const struct builtin_call *call)
{
	const char *filter =
		call->count > 1 ? check_constant_text(checker, call->arguments[1]) : "*";

	return with_text(checker, &type_cgroup, filter, check_integer(checker, call->arguments[0]));
}

struct node *builtin_strftime(struct checker *checker, const struct builtin_call *call)
{
	const char *format = check_constant_text(checker, call->arguments[0]);
	struct node *time = check_integer(checker, call->arguments[1]);

	if (!format || !time)
		return NULL;
	/* Any clock's now is the same moment; timestamps count from boot. */
	if (time->kind == NODE_CALL &&
	    (time->builtin == BUILTIN_TAI_NS || time->builtin == BUILTIN_MONOTONIC_NS))
		time = node_call(checker, BUILTIN_BOOT_NS, TYPE_UINT64, NULL, 0);
	return with_text(checker, &type_timestamp, format, time);
}

struct node *as_inet(struct checker *checker, struct node *address)
{
	if (address && address->type->kind == TYPE_INTEGER)
		address = node_convert(checker, address, TYPE_UINT32);
	else if (address && (address->type->kind != TYPE_ARRAY ||
			     (address->type->size != 4 && address->type->size != 16)))
		return check_fail_type(checker, address,
				       "an integer, or an array of 4 or 16 bytes");
	return node_convert(checker, address, &type_inet);
}

/* The family matters only where 16 bytes of memory may hold either kind of address. */
struct node *builtin_ntop(struct checker *checker, const struct builtin_call *call)
{
	struct node *address = check_place(checker, call->arguments[call->count - 1]);
	struct node *family, *is_v4, *hold, *start, *v4, *v6;

	if (call->count == 1)
		return as_inet(checker, address);
	family = check_integer(checker, call->arguments[0]);
	if (!family || !address)
		return NULL;
	if (address->kind != NODE_LOAD || address->type->size != 16)
		return as_inet(checker, address);
	start = address->children[0];
	hold = node_hold(checker, &start);
	is_v4 = apply_operator(checker, OP_EQUAL, family, node_literal(checker, AF_INET, false));
	v4 = as_inet(checker, read_memory(checker, start, byte_array(checker, 4)));
	v6 = as_inet(checker, read_memory(checker, start, address->type));
	return node_sequence(checker, CHILDREN(hold, node_of(checker, NODE_IF, &type_inet,
							     CHILDREN(is_v4, v4, v6))));
}

struct node *builtin_pton(struct checker *checker, const struct builtin_call *call)
{
	const char *text = check_constant_text(checker, call->arguments[0]);
	struct in6_addr *bytes = arena_new(checker->arena, struct in6_addr);
	struct node model = { .kind = NODE_BYTES, .bytes = bytes };

	if (!text)
		return NULL;
	model.length = strchr(text, ':') ? 16 : 4;
	if (inet_pton(model.length == 4 ? AF_INET : AF_INET6, text, bytes) != 1)
		return check_fail(checker, call->arguments[0]->span,
				  "this is no IPv4 or IPv6 address");
	model.type = byte_array(checker, model.length);
	return node_new(checker, model, NULL, 0);
}

struct node *builtin_macaddr(struct checker *checker, const struct builtin_call *call)
{
	struct node *source = check_place(checker, call->arguments[0]);

	if (source && source->type->kind == TYPE_ARRAY && source->type->size != MAC_SIZE)
		return check_fail_type(checker, source, "an array of 6 bytes, or an address");
	if (source && source->type->kind != TYPE_ARRAY)
		source = read_memory(checker, as_address(checker, source),
				     byte_array(checker, MAC_SIZE));
	return node_convert(checker, source, &type_macaddr);
}

struct node *builtin_bswap(struct checker *checker, const struct builtin_call *call)
{
	struct node *value = check_integer(checker, call->arguments[0]);
	const struct type *type = value ? type_integer(value->type->size, false) : NULL;

	value = node_convert(checker, value, type);
	return !value || type->size == 1 ? value
					 : node_call(checker, BUILTIN_BSWAP, type, &value, 1);
}

/* Every address is in user space already. */
struct node *builtin_uptr(struct checker *checker, const struct builtin_call *call)
{
	struct node *pointer = without_format(checker, check_place(checker, call->arguments[0]));

	return as_address(checker, pointer) ? pointer : NULL;
}

struct node *builtin_integer(struct checker *checker, const struct builtin_call *call)
{
	struct node *value = check_value(checker, call->arguments[0]);

	if (value && !type_is_scalar(value->type))
		return check_fail_type(checker, value, "an integer");
	value = as_wide_integer(checker, value);
	return value && type_is_weak(value->type) ? node_convert(checker, value, TYPE_INT64)
						  : value;
}
