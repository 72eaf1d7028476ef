#include "target/function_arguments.h"

#include <dwarf.h>
#include <string.h>

#include "base/cstring.h"
#include "target/dwarf_shapes.h"

#define DEFAULT_COUNT 6
#define NOT_TOLD "the compiler has not told where this function receives it"
#define MAYBE_DROPPED \
	"the compiler may have optimised it away; give retval a type to read it anyway"
#define GO_KIND 0x2900 /* an attribute of Go's, with the values of reflect.Kind */

enum go_kind {
	GO_INTERFACE = 20,
	GO_SLICE = 23,
	GO_STRING = 24,
};

struct builder {
	const struct signature_source *source;
	struct function_signature *out;
	struct arena *arena;
	struct placer placer;
	bool is_lost; /* the convention no longer says where the next argument is */
};

static struct argument *add(struct builder *builder, const char *name, struct operand operand)
{
	struct function_signature *out = builder->out;
	struct argument *argument;

	if (out->count == MAX_ARGUMENTS)
		return NULL;
	argument = &out->arguments[out->count];
	*argument = argument_plain(out->count, &operand);
	/* Go calls an unnamed parameter ~p0. A name such as arg1 would hide another argument. */
	if (!name || *name == '~' || !strcmp(name, "_") ||
	    (has_prefix(name, "arg") && name[3] && !name[3 + strspn(name + 3, "0123456789")]))
		name = NULL;
	name = name ? c_identifier(name, builder->arena) : NULL;
	for (size_t i = 0; name && i < out->count; i++)
		if (!strcmp(out->arguments[i].name, name))
			name = NULL;
	argument->name = name ?: argument->name;
	out->count++;
	return argument;
}

static bool pointee_of(Dwarf_Die *type, Dwarf_Die *pointee, bool *is_const)
{
	Dwarf_Die pointer;

	if (!type_resolve(type, &pointer) || dwarf_tag(&pointer) != DW_TAG_pointer_type ||
	    !die_type(&pointer, pointee))
		return false;
	*is_const = dwarf_tag(pointee) == DW_TAG_const_type;
	return type_resolve(pointee, pointee);
}

static bool is_text(Dwarf_Die *type, bool *is_const)
{
	Dwarf_Die pointee;

	return pointee_of(type, &pointee, is_const) && dwarf_tag(&pointee) == DW_TAG_base_type &&
	       !strcmp(dwarf_diename(&pointee) ?: "", "char");
}

static void describe(struct builder *builder, struct argument *argument, Dwarf_Die *type,
		     enum passing passing)
{
	Dwarf_Die resolved, pointee;
	bool is_const;

	if (!type_resolve(type, &resolved))
		return;
	argument->c_type = c_types_spell(builder->source->types, type);
	if (passing == PASSED_BY_REFERENCE && argument->c_type)
		argument->c_type = arena_printf(builder->arena, "%s *", argument->c_type);
	if (pointee_of(type, &pointee, &is_const) && dwarf_tag(&pointee) == DW_TAG_subroutine_type)
		argument->format = FORMAT_SYMBOL;
	else if (type_is_pointer(&resolved) || type_is_compound(&resolved))
		argument->format = FORMAT_HEX;
}

static bool is_integer(const struct argument *argument)
{
	return argument->format == FORMAT_NUMBER && !argument->operand.is_float;
}

static bool is_length_of(const char *name, const char *text)
{
	if (has_prefix(name, text))
		name += strlen(text) + (name[strlen(text)] == '_');
	return !strcasecmp(name, "len") || !strcasecmp(name, "length");
}

static bool names_a_buffer(const char *name)
{
	static const char *const starts[] = { "buf", "dest", "dst", "out", "to", "res" };

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		if (!strncmp(name + strspn(name, "_"), starts[i], strlen(starts[i])))
			return true;
	return false;
}

/* A writable `char *` with a size, or called buf, is likely to hold nothing yet. */
static void find_strings(struct prototype *prototype, struct function_signature *out)
{
	for (size_t i = 0; i < prototype->count; i++) {
		struct argument *argument = &out->arguments[i];
		const struct argument *next = i + 1 < out->count ? argument + 1 : NULL;
		bool has_size = next && is_integer(next), is_const;

		if (!is_text(&prototype->parameters[i].type, &is_const) ||
		    (!is_const && (has_size || names_a_buffer(argument->name))))
			continue;
		argument->format = FORMAT_STRING;
		if (has_size && is_length_of(next->name, argument->name) &&
		    next->operand.kind != OPERAND_UNAVAILABLE)
			argument->length_argument = (int8_t)(i + 1);
	}
}

/* Only a register that a caller may change can bring an argument. */
static bool is_told(const struct convention *convention, const struct operand *location)
{
	if (location->kind != OPERAND_VALUE || location->base == NO_REGISTER)
		return location->kind != OPERAND_UNAVAILABLE;
	for (size_t i = 0; i < convention->integer_count; i++)
		if (convention->integers[i] == location->base)
			return true;
	return convention->arch == &arch_i386 && location->base <= 2;
}

static struct operand as_told(const struct builder *builder, const struct operand *location,
			      const struct value_shape *shape)
{
	struct operand operand = operand_in_register(location->base, shape);

	if (!is_told(builder->source->convention, location))
		return operand_unavailable(NOT_TOLD, shape);
	if (operand.kind != OPERAND_UNAVAILABLE) {
		operand.kind = location->kind;
		operand.offset = location->offset;
	}
	return operand;
}

/* On i386 a compiler passes the arguments of a static function in registers, without a word. */
static bool has_own_convention(const struct signature_source *source)
{
	const struct prototype *prototype = source->prototype;

	for (size_t i = 0; source->convention->arch == &arch_i386 && i < prototype->count; i++)
		if (prototype->parameters[i].location.kind == OPERAND_VALUE &&
		    is_told(source->convention, &prototype->parameters[i].location))
			return true;
	return source->is_clone || prototype->has_own_convention;
}

/* A string, slice or interface takes several registers, and so counts as several arguments. */
static bool add_go_words(struct builder *builder, struct parameter *parameter, struct operand first,
			 uint8_t first_register)
{
	const struct convention *convention = builder->source->convention;
	struct value_shape word =
		shape_of_integer(convention->arch, convention->arch->word_size, true);
	Dwarf_Die resolved;
	uint64_t kind =
		type_resolve(&parameter->type, &resolved) ? die_number(&resolved, GO_KIND, 0) : 0;
	const char *const suffixes[] = { "", kind == GO_INTERFACE ? "_data" : "_len", "_cap" };
	size_t count = kind == GO_SLICE ? 3 : kind == GO_STRING || kind == GO_INTERFACE ? 2 : 0;
	bool is_on_stack = builder->placer.integers == first_register;

	for (size_t i = 0; i < count; i++) {
		struct operand operand =
			operand_in_register(convention->arch->stack_pointer, &word);
		struct argument *argument;

		if (is_on_stack) {
			operand.kind = OPERAND_MEMORY;
			operand.offset = first.offset + (int64_t)(i * word.size);
		} else {
			operand.base = convention->integers[first_register + i];
		}
		argument = add(
			builder,
			arena_printf(builder->arena, "%s%s", parameter->name ?: "~", suffixes[i]),
			operand);
		if (argument && (!i || kind == GO_INTERFACE))
			argument->format = FORMAT_HEX;
		if (argument && i && kind == GO_STRING) {
			argument[-1].format = FORMAT_STRING;
			argument[-1].length_argument = (int8_t)(builder->out->count - 1);
		}
	}
	return count;
}

static void add_parameter(struct builder *builder, struct parameter *parameter)
{
	const struct signature_source *source = builder->source;
	uint8_t first_register = builder->placer.integers;
	struct value_shape shape;
	enum passing passing = type_shape(source->convention, &parameter->type, &shape);
	struct argument *argument;
	struct operand operand;

	builder->is_lost |= passing == PASSED_UNKNOWN ||
			    (shape.is_aggregate && source->prototype->language == LANGUAGE_RUST);
	operand = placer_next(&builder->placer, &shape);
	if (builder->is_lost)
		operand = as_told(builder, &parameter->location, &shape);
	if (!builder->is_lost && source->convention->is_go &&
	    add_go_words(builder, parameter, operand, first_register))
		return;
	argument = add(builder, parameter->name, operand);
	if (argument)
		describe(builder, argument, &parameter->type, passing);
}

/* Of a Go function's several results, or of one with several words, retval is the first. */
static void describe_result(struct builder *builder)
{
	const struct convention *convention = builder->source->convention;
	const struct arch *arch = convention->arch;
	struct prototype *prototype = builder->source->prototype;
	struct value_shape shape, word = shape_of_integer(arch, arch->word_size, false);
	struct argument *retval = &builder->out->retval;
	enum passing passing;
	bool is_in_memory, is_const;

	if (!prototype->has_result) {
		retval->operand = operand_unavailable("the function returns nothing", &word);
		return;
	}
	passing = type_shape(convention, &prototype->result, &shape);
	if (convention->is_go && shape.integers > 1)
		shape = word;
	is_in_memory = passing != PASSED_BY_VALUE ||
		       (shape.is_aggregate && shape.size &&
			(arch == &arch_i386 || (!shape.integers && !shape.floats)));
	retval->operand = is_in_memory ? operand_unavailable("it is returned in memory", &word)
				       : convention_result(convention, &shape);
	describe(builder, retval, &prototype->result, PASSED_BY_VALUE);
	if (is_text(&prototype->result, &is_const))
		retval->format = FORMAT_STRING;
	if (convention->is_go)
		return;
	/* The caller passes the place for it first; aarch64 has a register just for that. */
	if (is_in_memory && arch != &arch_aarch64)
		placer_next(&builder->placer, &word);
	builder->is_lost |= passing == PASSED_UNKNOWN ||
			    (shape.is_aggregate && prototype->language == LANGUAGE_RUST);
}

static void add_untyped(struct builder *builder)
{
	const struct argument_list *list = builder->source->list;
	const struct arch *arch = builder->source->convention->arch;
	size_t position = builder->out->count;
	const struct argument_type *type =
		position < list->count ? list->items[position].type : NULL;
	uint32_t size = type && type->size ? type->size : arch->word_size;
	struct value_shape shape = type && type->is_float ? shape_of_float(arch, size)
							  : shape_of_integer(arch, size, true);

	add(builder, NULL, placer_next(&builder->placer, &shape));
}

void function_signature(const struct signature_source *source, struct function_signature *out)
{
	const struct arch *arch = source->convention->arch;
	struct value_shape word = shape_of_integer(arch, arch->word_size, true);
	struct operand result = convention_result(source->convention, &word);
	struct builder builder = { source, out, source->types->arena,
				   .placer = { .convention = source->convention } };
	struct prototype *prototype = source->prototype;
	size_t count = source->list->count ?: prototype ? 0 : DEFAULT_COUNT;

	out->count = 0;
	out->is_from_dwarf = prototype;
	out->retval = argument_plain(0, &result);
	out->retval.name = "retval";
	if (prototype) {
		builder.is_lost = has_own_convention(source);
		describe_result(&builder);
		for (size_t i = 0; i < prototype->count; i++)
			add_parameter(&builder, &prototype->parameters[i]);
		if (!source->convention->is_go)
			find_strings(prototype, out);
	}
	if (source->may_lack_result && !source->is_result_typed &&
	    out->retval.operand.kind != OPERAND_UNAVAILABLE)
		out->retval.operand = operand_unavailable(MAYBE_DROPPED, &word);
	while (out->count < count || out->count < source->least_count)
		add_untyped(&builder);
}
