/* What BPF has no instruction for: signed division, floats and histogram buckets. */
#include "bpf/buckets.h"
#include "bpf/scratch.h"

#define SIGN_BIT (1ULL << 63)

static __always_inline uint64_t negate_if(uint64_t number, bool condition)
{
	return condition ? -number : number;
}

static __always_inline uint64_t extend(uint64_t number, uint64_t size, bool is_signed)
{
	uint64_t shift = (64 - size * 8) & 63;

	return is_signed ? (uint64_t)((int64_t)(number << shift) >> shift)
			 : number << shift >> shift;
}

/* `how` is WITH_FAILURE(ARITHMETIC(...)). */
VERIFIED_ONCE(3) uint64_t arithmetic(uint64_t left, uint64_t right, uint64_t how)
{
	uint8_t operation = how;
	bool is_signed = how >> 16 & 1, left_negative, right_negative;

	left = extend(left, how >> 8 & 0xff, is_signed);
	if (operation == BPF_MUL)
		return left * right;
	if (operation == BPF_LSH)
		return left << (right & 63);
	if (operation == BPF_RSH)
		return is_signed ? (uint64_t)((int64_t)left >> (right & 63)) : left >> (right & 63);
	if (!right) {
		count_in_state(how >> 32);
		return operation == BPF_DIV;
	}
	left_negative = is_signed && (int64_t)left < 0;
	right_negative = is_signed && (int64_t)right < 0;
	left = negate_if(left, left_negative);
	right = negate_if(right, right_negative);
	if (operation == BPF_DIV)
		return negate_if(left / right, left_negative != right_negative);
	return negate_if(left % right, left_negative);
}

/* The number is mantissa * 2^exponent. */
struct unpacked {
	uint64_t mantissa;
	int64_t exponent;
	bool is_negative, is_nan;
};

#define INFINITE_EXPONENT 4096

static __always_inline int64_t fraction_bits(uint64_t form)
{
	return form == NUMBER_FLOAT32 ? 23 : 52;
}

static __always_inline int64_t exponent_bias(uint64_t form)
{
	return form == NUMBER_FLOAT32 ? 127 : 1023;
}

static __always_inline struct unpacked unpack(uint64_t bits, uint64_t form)
{
	int64_t width = fraction_bits(form), bias = exponent_bias(form);
	int64_t field = (int64_t)(bits >> width) & (bias * 2 + 1);
	struct unpacked number = { .mantissa = bits & ((1ULL << width) - 1) };

	if (form == NUMBER_UNSIGNED || form == NUMBER_SIGNED) {
		number.is_negative = form == NUMBER_SIGNED && (int64_t)bits < 0;
		number.mantissa = negate_if(bits, number.is_negative);
		return number;
	}
	number.is_negative = bits >> (form == NUMBER_FLOAT32 ? 31 : 63) & 1;
	number.is_nan = field == bias * 2 + 1 && number.mantissa;
	number.exponent = field == bias * 2 + 1 ? INFINITE_EXPONENT : (field ?: 1) - bias - width;
	if (field)
		number.mantissa |= 1ULL << width;
	return number;
}

/* Shifts right, to the nearest and then to even. */
static __always_inline uint64_t round_off(uint64_t mantissa, int64_t shift)
{
	uint64_t kept, dropped;

	if (shift <= 0)
		return mantissa << (-shift & 63);
	if (shift > 63)
		return 0;
	kept = mantissa >> shift;
	dropped = mantissa << (64 - shift);
	return kept + ((dropped | (kept & 1)) > SIGN_BIT);
}

/* The bits of a float without its sign. A mantissa that rounds up carries into the exponent. */
VERIFIED_ONCE(3) uint64_t float_pack(uint64_t mantissa, int64_t exponent, uint64_t form)
{
	int64_t width = fraction_bits(form), bias = exponent_bias(form);
	int64_t magnitude = exponent + (int64_t)highest_bit(mantissa);

	if (!mantissa)
		return 0;
	if (magnitude > bias)
		return (uint64_t)(bias * 2 + 1) << width;
	if (magnitude < 1 - bias)
		magnitude = 1 - bias;
	return ((uint64_t)(magnitude + bias - 1) << width) +
	       round_off(mantissa, magnitude - width - exponent);
}

VERIFIED_ONCE(3) uint64_t integer_pack(uint64_t mantissa, int64_t exponent, uint64_t limit)
{
	if (exponent < 0)
		return exponent < -63 ? 0 : at_most(mantissa >> -exponent, limit);
	if (exponent > 63 || mantissa > limit >> exponent)
		return limit;
	return mantissa << exponent;
}

VERIFIED_ONCE(3) uint64_t float_convert(uint64_t bits, uint64_t from, uint64_t to)
{
	struct unpacked number = unpack(bits, from);
	uint64_t result;

	if (to == NUMBER_FLOAT32 || to == NUMBER_FLOAT64) {
		result = float_pack(number.mantissa, number.exponent, to);
		result |= (uint64_t)number.is_nan << (fraction_bits(to) - 1);
		return result | (uint64_t)number.is_negative << (to == NUMBER_FLOAT32 ? 31 : 63);
	}
	if (number.is_nan || (to == NUMBER_UNSIGNED && number.is_negative))
		return 0;
	result = integer_pack(number.mantissa, number.exponent,
			      to == NUMBER_UNSIGNED ? -1ULL : SIGN_BIT - !number.is_negative);
	return negate_if(result, number.is_negative);
}

/* An enum float_order. */
VERIFIED_ONCE(3) long float_compare(uint64_t left, uint64_t right, uint64_t form)
{
	uint64_t sign = form == NUMBER_FLOAT32 ? 1ULL << 31 : SIGN_BIT;
	uint64_t infinity = (uint64_t)(exponent_bias(form) * 2 + 1) << fraction_bits(form);
	int64_t a = (int64_t)negate_if(left & (sign - 1), left & sign);
	int64_t b = (int64_t)negate_if(right & (sign - 1), right & sign);

	if ((left & (sign - 1)) > infinity || (right & (sign - 1)) > infinity)
		return FLOAT_UNORDERED;
	if (a == b)
		return FLOAT_EQUAL;
	return a < b ? FLOAT_LESS : FLOAT_GREATER;
}

VERIFIED_ONCE(3) uint64_t bucket_of_hist(uint64_t value, uint64_t is_signed, uint64_t bits)
{
	return is_signed && (int64_t)value < 0 ? 0 : hist_bucket(value, bits & 63);
}

VERIFIED_ONCE(5)
uint64_t bucket_of_lhist(uint64_t value, uint64_t is_signed, int64_t low, int64_t high,
			 uint64_t step)
{
	if ((!is_signed && (int64_t)value < 0) || (int64_t)value >= high)
		return -1ULL;
	return (int64_t)value < low ? 0 : 1 + (value - low) / step;
}
