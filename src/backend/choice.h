/* Which backend a run uses when the user names none. */
#pragma once

#include "base/error.h"

enum backend_choice {
	BACKEND_AUTO,
	BACKEND_BPF,
	BACKEND_TRACEFS,
};

/* 0, or why BPF programs cannot be loaded or attached, and the remedy. */
int backend_check_bpf(struct error *err);

/* BACKEND_BPF; or BACKEND_TRACEFS, and in `err` why not BPF; or why neither can be used. */
int backend_choose(struct error *err);
