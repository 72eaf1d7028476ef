// An inlined call in a C++ method, below a function with a Rust name, and a throw.
#include <cstdio>
#include <stdexcept>
#include <vector>

extern "C" {
#include "witness.h"
}

namespace shop
{
struct Basket {
	static inline __attribute__((always_inline)) void weigh(int)
	{
		std::fprintf(stderr, "%d ", __LINE__), witness();
		NO_TAIL_CALL();
	}

	KEEP void add(const char *) const
	{
		std::fprintf(stderr, "%d ", __LINE__), weigh(1);
		NO_TAIL_CALL();
	}
};
} // namespace shop

void rust() __asm__("_ZN4core3ptr13drop_in_place17h0123456789abcdefE");

KEEP void rust()
{
	shop::Basket().add("x");
	NO_TAIL_CALL();
}

KEEP int element(const std::vector<int> &numbers, int index)
{
	return numbers.at(index);
}

int main(int argc, char **)
{
	rust();
	try {
		return element({}, argc);
	} catch (const std::out_of_range &) {
		return 0;
	}
}
