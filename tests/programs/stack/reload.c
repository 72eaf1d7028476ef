/* For each line of input: opens the library that it names, calls it, and closes it again. */
#include <dlfcn.h>
#include <stdio.h>

int main(void)
{
	char path[4096];

	while (scanf("%4095s", path) == 1) {
		void *library = dlopen(path, RTLD_NOW);
		void (*plugin)(void) = (void (*)(void))dlsym(library, "plugin");

		fprintf(stderr, "%p\n", (void *)plugin);
		plugin();
		dlclose(library);
	}
	return 0;
}
