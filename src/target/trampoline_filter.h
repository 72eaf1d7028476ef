#pragma once

#include <stdbool.h>

/*
 * Since Linux 6.11 the x86-64 return trampoline makes a system call. Until commit cf6cb56ef244 a
 * seccomp filter saw that call, and killed the process for it. Tries this kernel in a child.
 */
bool seccomp_sees_trampoline(void);
