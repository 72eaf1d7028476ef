/* Compiles scripts against made-up sites. */
#pragma once

#include "script/script.h"

struct fake_script {
	struct script_options options;
	struct script *script;
	struct error err;
	struct arena arena;
};

/*
 * A USDT site with: 0 small (s8), 1 count (s32), 2 size (u32), 3 big (u64), 4 ratio (f64),
 * 5 name (str), 6 key (str[size]), 7 gone (unavailable), 8 where (sym), 9 point (struct point *).
 */
struct site *fake_site(struct fake_script *fake);

/* Each probe gets such a site, unless it has "absent" in it; a uretprobe gets a return site. */
int fake_compile(struct fake_script *fake, const char *text, size_t length);
void fake_free(struct fake_script *fake);

/* The first field of the script's first action, which must be a statement of the first handler. */
const struct node *fake_printed(const struct fake_script *fake);
