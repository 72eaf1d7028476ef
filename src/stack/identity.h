#pragma once

#include "target/image.h"

/* What tells a file from any other: its build id, or else a checksum of its code. */
const uint8_t *image_identity(const struct image *image, size_t *size, struct arena *arena);
