#include "sdt/fetch.h"

#include <inttypes.h>

#include "sdt/operands.h"

static bool add_with_register(struct buffer *out, const char *name, const struct operand *operand)
{
	if (!name || operand->anchor != ANCHOR_NONE)
		return false;
	if (operand->kind == OPERAND_MEMORY)
		buffer_printf(out, "%+" PRId64 "(%%%s)", operand->offset, name);
	else if (!operand->offset)
		buffer_printf(out, "%%%s", name);
	return operand->kind == OPERAND_MEMORY || !operand->offset;
}

static bool add_without_register(struct buffer *out, const struct fetch_site *site,
				 const struct operand *operand)
{
	uint64_t address = (uint64_t)operand->offset;

	if (operand->kind == OPERAND_VALUE) {
		if (operand->anchor != ANCHOR_NONE)
			return false;
		buffer_printf(out, operand->is_signed ? "\\%" PRId64 : "\\%" PRIu64,
			      operand_narrow(operand, operand->offset));
	} else if (operand->anchor == ANCHOR_FILE && site->arch->pc_fetch_name) {
		/* Not @+N: most kernels before 7.2 add that N twice, and read the wrong place. */
		int64_t distance = (int64_t)(address - site->address);

		if (distance != (int32_t)distance)
			return false;
		buffer_printf(out, "%+" PRId64 "(%%%s)", distance, site->arch->pc_fetch_name);
	} else if (operand->anchor == ANCHOR_FILE) {
		/* Not the variable's file offset: the kernel adds N to (site address - offset). */
		int64_t distance = (int64_t)(address - site->address + site->offset);

		buffer_printf(out, distance < 0 ? "@+%" PRId64 : "@+0x%" PRIx64, distance);
	} else {
		buffer_printf(out, "@0x%" PRIx64, address);
	}
	return true;
}

bool fetch_add_location(struct buffer *out, const struct fetch_site *site,
			const struct operand *operand)
{
	int16_t only_register = operand->base;

	if (operand->kind == OPERAND_UNAVAILABLE || operand->anchor == ANCHOR_THREAD)
		return false;
	if (operand->index != NO_REGISTER) {
		if (operand->base != NO_REGISTER || operand->index_shift ||
		    operand->extend != EXTEND_NONE)
			return false;
		only_register = operand->index;
	}
	if (only_register == NO_REGISTER)
		return add_without_register(out, site, operand);
	return add_with_register(out, site->arch->registers[only_register].fetch_name, operand);
}

bool fetch_add_argument(struct buffer *out, const struct fetch_site *site,
			const struct operand *operand)
{
	unsigned bits = 8U * operand->size;

	/* A bit field is always unsigned. */
	if (operand->value_shift && (operand->is_signed || operand->size != 1))
		return false;
	if (!fetch_add_location(out, site, operand))
		return false;
	if (operand->value_shift)
		buffer_printf(out, ":b8@%u/16", operand->value_shift);
	else if (operand->is_float)
		buffer_printf(out, ":x%u", bits);
	else
		buffer_printf(out, ":%c%u", operand->is_signed ? 's' : 'u', bits);
	return true;
}
