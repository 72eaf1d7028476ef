// Throws and catches three exceptions, and prints the address of each one and of its type.
#include <cstdio>
#include <stdexcept>
#include <typeinfo>

int main()
{
	for (int i = 0; i < 3; i++) {
		try {
			throw std::runtime_error("boom");
		} catch (std::runtime_error &error) {
			std::printf("%zu %zu\n", (size_t)&error, (size_t) & typeid(error));
		}
	}
}
