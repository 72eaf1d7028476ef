/* The USDT notes of an image, and their operands with its symbols filled in. */
#pragma once

#include "sdt/notes.h"
#include "target/image.h"

/* Fails for a file that was cut short, or has changed since it was opened. */
int image_check_whole(const struct image *image, struct error *err);

/* Read on first use; they live as long as the image. A file without probes is no error. */
int image_notes(struct image *image, const struct notes **notes, struct error *err);

/* Fills in at most `capacity` operands of one of those notes, and returns how many it has. */
size_t image_operands(struct image *image, const struct note *note, struct operand *operands,
		      size_t capacity, struct arena *arena);
