#include "backend/preload.h"

#include "base/thread.h"

/* A failure is met again, and worded, in preload_hook(). */
static void *load_all(void *context)
{
	struct preload *preload = context;
	struct error ignored;

	for (size_t i = 0; i < PRELOAD_COUNT; i++)
		if (loader_load_routine(&preload->side, preload->routines[i], PROGRAM_HOOK,
					&ignored) < 0)
			break;
	return NULL;
}

void preload_start(struct preload *preload, const struct loader *loader)
{
	table_for_each(entry, &loader->names)
		table_intern(&preload->side.names, entry->key, entry->key_size)->value =
			entry->value;
	preload->is_running = thread_start(&preload->thread, load_all, preload);
}

static void finish(struct preload *preload)
{
	if (preload->is_running)
		pthread_join(preload->thread, NULL);
	preload->is_running = false;
}

int preload_hook(struct preload *preload, size_t index, struct loader *loader,
		 const char *tracepoint, struct error *err)
{
	finish(preload);
	if (index >= preload->side.programs.count)
		return loader_hook(loader, preload->routines[index], tracepoint, err);
	return loader_hook_loaded(loader, preload->side.programs.items[index], tracepoint, err);
}

void preload_release(struct preload *preload)
{
	finish(preload);
	loader_release(&preload->side);
}
