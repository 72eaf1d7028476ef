/* The table that mk/syscall-names writes. */
#pragma once

/* By number, as the build's kernel headers have them; empty where there is none. */
extern const char syscall_names[][32];
extern const unsigned int syscall_name_count;
