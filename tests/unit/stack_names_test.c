#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/demangle.h"
#include "stack/perf_map.h"
#include "test.h"

static void check_spelling(const char *symbol, bool with_parameters, const char *expected)
{
	char *spelling = demangle(symbol, with_parameters);

	test_context("%s", symbol);
	CHECK_STR(spelling, expected);
	free(spelling);
}

TEST(demangles_cpp_and_rust)
{
	check_spelling("_ZNK4shop6Basket3addEPKc", true, "shop::Basket::add(char const*) const");
	check_spelling("_ZNK4shop6Basket3addEPKc", false, "shop::Basket::add");
	check_spelling("_Z1fv.cold", true, "f() [clone .cold]");
	check_spelling("_ZN4core3ptr13drop_in_place17h0123456789abcdefE", true,
		       "core::ptr::drop_in_place");
	check_spelling("_RNvNtCs1234_7mycrate3foo3bar", true, "mycrate::foo::bar");
}

TEST(leaves_other_names_alone)
{
	check_spelling("", true, NULL);
	check_spelling("i", true, NULL);
	check_spelling("_Z", true, NULL);
	check_spelling("_Reset", true, NULL);
}

/* Each parameter is a pair of the one before, so the text doubles thirty times. */
TEST(refuses_a_name_that_explodes)
{
	char symbol[512] = "_Z1f1PIiiE", *end = symbol + strlen(symbol);

	for (const char *id = "0123456789ABCDEFGHIJKLMNOPQRST"; *id; id++)
		end += sprintf(end, "S_IS%c_S%c_E", *id, *id);
	check_spelling(symbol, true, NULL);
}

TEST(perf_map_gives_the_latest_name)
{
	static const char first[] =
		"1000 20 JS:one two\r\nnot a line\n0x2000 0x10 other\n1010 8 cu";
	static const char second[] = "1010 8 cut in two\n";
	struct perf_map *map = perf_map_new(getpid(), 0);
	uint64_t start;

	CHECK_EQ(perf_map_parse(map, first, strlen(first)), strlen(first) - strlen("1010 8 cu"));
	CHECK_STR(perf_map_name(map, 0x1012, &start), "JS:one two");
	CHECK_EQ(start, 0x1000);
	CHECK_STR(perf_map_name(map, 0x200f, &start), "other");
	CHECK_STR(perf_map_name(map, 0x1020, &start), NULL);
	perf_map_parse(map, second, strlen(second));
	CHECK_STR(perf_map_name(map, 0x1012, &start), "cut in two");
	CHECK_STR(perf_map_name(map, 0x1018, &start), "JS:one two");
	perf_map_free(map);
}
