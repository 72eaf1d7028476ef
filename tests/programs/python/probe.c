/* An extension module with a probe. It declares what it needs of the stable ABI, so fits any
 * version. */
#include <stddef.h>
#include <sys/sdt.h>

struct method {
	const char *name;
	void *(*function)(void *module, void *argument);
	int flags;
	const char *doc;
};

struct module {
	ptrdiff_t references;
#ifdef FREE_THREADED
	ptrdiff_t more_references[2];
#endif
	void *type, *init, *index, *copy;
	const char *name, *doc;
	ptrdiff_t size;
	struct method *methods;
	void *slots, *traverse, *clear, *free;
};

#define ONE_ARGUMENT 8
#define STABLE_ABI 3

void *PyModule_Create2(struct module *module, int version);
void *PyLong_FromLong(long number);
long PyLong_AsLong(void *number);
void *PyObject_CallNoArgs(void *function);
void *PyEval_SaveThread(void);
void PyEval_RestoreThread(void *thread);

__attribute__((noinline)) static void fire(long number)
{
	DTRACE_PROBE1(probe, hit, number);
}

static void *hit(void *module, void *argument)
{
	long number = PyLong_AsLong(argument);

	fire(number);
	return PyLong_FromLong(0);
}

static void *hit_without_gil(void *module, void *argument)
{
	long number = PyLong_AsLong(argument);
	void *thread = PyEval_SaveThread();

	fire(number);
	PyEval_RestoreThread(thread);
	return PyLong_FromLong(0);
}

static void *through_c(void *module, void *function)
{
	void *volatile result = PyObject_CallNoArgs(function); /* no tail call */

	return result;
}

static struct method methods[] = {
	{ "hit", hit, ONE_ARGUMENT },
	{ "hit_without_gil", hit_without_gil, ONE_ARGUMENT },
	{ "through_c", through_c, ONE_ARGUMENT },
	{ NULL },
};

void *PyInit_probe(void)
{
	static struct module module = { 1, .name = "probe", .size = -1, .methods = methods };

	return PyModule_Create2(&module, STABLE_ABI);
}
