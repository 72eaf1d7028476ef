/* Fires plugin:hit(-1) as it is loaded, and plugin:hit(N) when called; both behind a semaphore. */
#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

__attribute__((section(".probes"),
	       visibility("hidden"))) volatile unsigned short plugin_hit_semaphore;

void plugin_call(long number)
{
	if (plugin_hit_semaphore)
		STAP_PROBE1(plugin, hit, number);
}

__attribute__((constructor)) static void loaded(void)
{
	plugin_call(-1);
}

#ifdef AS_PROGRAM
int main(void)
{
	plugin_call(7);
	return 0;
}
#endif
