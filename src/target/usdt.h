#pragma once

#include "target/image_notes.h"
#include "target/site.h"

/* The site of one of the image's notes, with arguments called argN. All of it is in the arena. */
struct site *usdt_site_new(struct image *image, const struct note *note, struct arena *arena);
