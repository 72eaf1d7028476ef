/* The register of a hit that the scope routines read, by its place in pt_regs. */
#pragma once

#include <stdint.h>

#if defined(TRACE_ARCH_x86_64)
#define CONTEXT_PC 16
#elif defined(TRACE_ARCH_aarch64)
#define CONTEXT_PC 32
#else
#error "sdtrace traces on x86-64 and aarch64"
#endif

#define context_pc(context) (((const uint64_t *)(context))[CONTEXT_PC])
