// Exceptions that pass through probed functions, and names that only C++ has.
#include <cstdio>
#include <stdexcept>
#include <string>

#include "keep.h"

namespace app
{
KEEP int leaf(int n)
{
	if (n % 2)
		throw std::runtime_error("odd");
	return n;
}

KEEP int middle(int n)
{
	return leaf(n) + 1;
}

KEEP int catches(int n)
{
	try {
		return middle(n);
	} catch (const std::exception &) {
		return -n;
	}
}

KEEP int forwards(int n)
{
	return leaf(n + 2);
}

struct base {
	int inherited = 5;
};

struct shape : base {
	int sides = 3;
	KEEP int area(int scale) const
	{
		return sides * scale;
	}
	KEEP int area(const char *unit) const
	{
		return sides * *unit;
	}
};

KEEP std::string tagged(std::string text, int n)
{
	USE(n);
	return text;
}
} // namespace app

KEEP int main_test()
{
	USE(0);
	return 0;
}

int main()
{
	app::shape shape;

	for (int n = 0; n < 4; n++)
		printf("%d\n", app::catches(n));
	USE(app::forwards(0) + shape.area(7) + shape.area("m"));
	return main_test() + (app::tagged("text", 9) != "text");
}
