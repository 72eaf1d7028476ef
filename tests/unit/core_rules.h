/* The promises of script/ast.h, which the code generator relies on. */
#pragma once

#include "script/ast.h"

/* NULL, or the first promise that the script breaks. */
const char *core_broken_rule(const struct script *script);
