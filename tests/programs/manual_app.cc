// The `./app` of the manual's examples.
#include <cstring>
#include <stdexcept>
#include <sys/sdt.h>

extern "C" __attribute__((noinline)) long lookup(const char *name)
{
	DTRACE_PROBE2(app, request, name, strlen(name));
	return static_cast<long>(strlen(name));
}

int main(int argc, char **argv)
{
	try {
		lookup(argv[argc - 1]);
		throw std::runtime_error("on purpose");
	} catch (const std::exception &) {
		return 0;
	}
}
