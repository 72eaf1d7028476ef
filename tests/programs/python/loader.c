/* loader LIBPYTHON ARGUMENT...: has a probe of its own, and brings in Python only once it runs. */
#include <dlfcn.h>
#include <sys/sdt.h>

void callback(void)
{
	DTRACE_PROBE(loader, callback);
}

int main(int count, char **words)
{
	int (*run)(int, char **) = dlsym(dlopen(words[1], RTLD_NOW | RTLD_GLOBAL), "Py_BytesMain");

	return run(count - 1, words + 1);
}
