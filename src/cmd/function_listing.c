#include "cmd/function_listing.h"

#include <inttypes.h>

#include "base/compare.h"
#include "base/escape.h"
#include "target/function.h"

struct lister {
	struct file_code *code;
	struct c_types types;
	struct buffer *out;
	struct buffer text;
};

/* Without DWARF, no arguments. */
static struct site describe(struct lister *lister, const struct function *function,
			    struct function_signature *signature)
{
	static const struct argument_list no_list;
	struct signature_source source = { .convention =
						   function_convention(lister->code, function),
					   .list = &no_list,
					   .types = &lister->types };

	signature->is_from_dwarf = false;
	if (source.convention && !function->is_ifunc)
		function_describe(lister->code, function, source, signature);
	return (struct site){ .arguments = signature->arguments,
			      .argument_count = signature->is_from_dwarf ? signature->count : 0 };
}

static const char *type_of(struct lister *lister, const struct site *site, size_t position)
{
	lister->text.length = 0;
	argument_add_type(&lister->text, site, &site->arguments[position]);
	return buffer_text(&lister->text);
}

static void add_json(struct lister *lister, const struct function *function)
{
	const struct image *image = lister->code->image;
	struct function_signature signature;
	struct site site = describe(lister, function, &signature);
	struct buffer *out = lister->out;
	uint64_t offset = 0;

	image_offset_of(image, function->address, &offset);
	escape_json_member(out, "{\"file\":", image->path);
	escape_json_member(out, ",\"arch\":", image->arch->name);
	escape_json_member(out, ",\"name\":", function->name);
	escape_json_member(out, ",\"symbol\":", function->symbol);
	buffer_printf(out,
		      ",\"address\":%" PRIu64 ",\"offset\":%" PRIu64 ",\"size\":%" PRIu64
		      ",\"ifunc\":%s,\"args\":%s",
		      function->address, offset, function->size,
		      function->is_ifunc ? "true" : "false",
		      signature.is_from_dwarf ? "[" : "null");
	for (size_t i = 0; i < site.argument_count; i++) {
		escape_json_member(out, i ? ",{\"name\":" : "{\"name\":", site.arguments[i].name);
		escape_json_member(out, ",\"type\":", type_of(lister, &site, i));
		escape_json_member(out, ",\"c_type\":", site.arguments[i].c_type);
		escape_json_member(out, ",\"unavailable\":", site.arguments[i].operand.unavailable);
		buffer_add_byte(out, '}');
	}
	buffer_add_text(out, signature.is_from_dwarf ? "]}" : "}");
}

static void add_details(struct lister *lister, const struct function *function)
{
	struct function_signature signature;
	struct site site = describe(lister, function, &signature);
	struct buffer *out = lister->out;

	buffer_printf(out, "\n  at 0x%" PRIx64 ", %" PRIu64 " bytes%s", function->address,
		      function->size, function->is_ifunc ? ", IFUNC" : "");
	for (size_t i = 0; i < site.argument_count; i++) {
		const struct argument *argument = &site.arguments[i];

		buffer_printf(out, "\n    %s:%s", argument->name, type_of(lister, &site, i));
		if (argument->c_type)
			buffer_printf(out, "  %s", argument->c_type);
		if (argument->operand.unavailable)
			buffer_printf(out, "  unavailable: %s", argument->operand.unavailable);
	}
}

static int compare_names(const void *left, const void *right)
{
	const struct function *a = left, *b = right;

	return strcmp(a->name, b->name) ?: COMPARE(a->address, b->address);
}

int function_listing_write(struct image *image, struct functions *functions,
			   enum listing_style style, struct writer *writer, struct error *err)
{
	struct file_code *code = code_new(image);
	struct lister lister = { code,
				 { .arch = image->arch, .arena = &code->arena },
				 .out = &writer->pending };
	int result = 0;

	vec_sort(functions, compare_names);
	for (size_t i = 0; !result && i < functions->count; i++) {
		const struct function *function = &functions->items[i];

		if (i && !strcmp(function[-1].name, function->name) &&
		    (style == LISTING_NAMES || function[-1].address == function->address))
			continue;
		if (style == LISTING_JSON)
			add_json(&lister, function);
		else
			escape_line(lister.out, function->name);
		if (style == LISTING_VERBOSE)
			add_details(&lister, function);
		buffer_add_byte(lister.out, '\n');
		result = writer_commit(writer, err);
	}
	buffer_free(&lister.text);
	c_types_free(&lister.types);
	code_free(code);
	return result;
}
