/*
 * The names of errors, system calls and signals as strings. One that is only printed stays a
 * number until then; here it is looked up in a table, for a script that compares or cuts it.
 */
#include <signal.h>
#include <sys/param.h>

#include "base/syscall_names.h"
#include "script/builtins.h"

#define ERROR_COUNT 256

static const char *error_name(struct arena *arena, unsigned int number)
{
	if (number == ERROR_COUNT)
		return "Unknown error";
	return arena_strdup(arena, strerror((int)number));
}

static const char *call_name(struct arena *arena, unsigned int number)
{
	if (number == syscall_name_count)
		return "Unknown system call";
	return syscall_names[number][0] ? syscall_names[number] : arena_printf(arena, "%u", number);
}

static const char *signal_name(struct arena *arena, unsigned int number)
{
	if (sigabbrev_np((int)number))
		return arena_printf(arena, "SIG%s", sigabbrev_np((int)number));
	if ((int)number < SIGRTMIN || number == NSIG)
		return "Unknown signal";
	return (int)number == SIGRTMIN ? "SIGRTMIN"
				       : arena_printf(arena, "SIGRTMIN+%d", (int)number - SIGRTMIN);
}

/* name(count) is for every number from there on. */
static struct node *look_up(struct checker *checker, struct node *number, unsigned int count,
			    const char *(*name)(struct arena *arena, unsigned int number))
{
	struct script_front *front = checker->front;
	struct node model = { .kind = NODE_CALL, .builtin = BUILTIN_NAME_OF, .length = count + 1 };
	struct table_entry *entry;

	number = node_convert(checker, number, TYPE_UINT64);
	if (number && number->kind == NODE_CONSTANT)
		return node_string(checker, name(checker->arena, MIN(number->number, count)));
	entry = table_intern(&front->name_tables, (const void *)&name, sizeof(name));
	if (!entry->value) {
		const char **names = arena_alloc(&front->arena, count + 1, sizeof(*names));

		for (unsigned int i = 0; i <= count; i++)
			names[i] = name(&front->arena, i);
		entry->value = (void *)names;
	}
	model.bytes = entry->value;
	model.type = type_blob(front, TYPE_STRING, NAME_CAPACITY);
	return node_new(checker, model, &number, 1);
}

struct node *name_as_string(struct checker *checker, struct node *value)
{
	if (!value || !type_is_name(value->type))
		return value;
	if (value->type == &type_errno)
		return look_up(checker, value, ERROR_COUNT, error_name);
	return look_up(checker, value, syscall_name_count, call_name);
}

struct node *builtin_signal_name(struct checker *checker, const struct builtin_call *call)
{
	return look_up(checker, check_integer(checker, call->arguments[0]), NSIG, signal_name);
}
