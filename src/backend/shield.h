/*
 * The kernel cannot write to a target's memory for a task that has SIGKILL pending. If sdtrace is
 * killed inside a call that removes probes, or that has to take back half of them, those stay in
 * the target with their semaphores raised. So such calls are made by a process of their own, which
 * shares our memory and descriptors and is not the one that is killed.
 */
#pragma once

#include <stdint.h>

/* For a few system calls that belong together: the function must do nothing else. */
int shielded_call(int (*function)(void *context), void *context);
/* A system call's result, or -errno. */
int shielded_syscall(long number, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e);
int shielded_close(int fd);
