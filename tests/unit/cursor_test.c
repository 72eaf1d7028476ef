#include "base/cursor.h"
#include "test.h"

TEST(reads_both_byte_orders)
{
	struct cursor little = cursor_over("\x01\x02\x03\x04\xfe\xff", 6, false);
	struct cursor big = cursor_over("\x01\x02\x03\x04\xff\xfe", 6, true);

	CHECK_EQ(cursor_u32(&little), 0x04030201);
	CHECK_EQ(cursor_u32(&big), 0x01020304);
	CHECK_EQ(cursor_signed(&little, 2), -2);
	CHECK_EQ(cursor_signed(&big, 2), -2);
	CHECK(!little.failed && !big.failed);
}

TEST(reads_leb128)
{
	struct cursor cursor = cursor_over("\xb9\x64\xff\x7e\x80", 5, false);

	CHECK_EQ(cursor_uleb128(&cursor), 12857);
	CHECK_EQ(cursor_sleb128(&cursor), -129);
	CHECK(!cursor.failed);
	CHECK_EQ(cursor_uleb128(&cursor), 0);
	CHECK(cursor.failed);
}

TEST(failure_is_sticky)
{
	struct cursor cursor = cursor_over("a\0bc", 4, false);

	CHECK_STR(cursor_string(&cursor), "a");
	CHECK_STR(cursor_string(&cursor), NULL);
	cursor_seek(&cursor, 0);
	CHECK_EQ(cursor_u8(&cursor), 0);
	CHECK(cursor_slice(&cursor, 0).failed);
}
