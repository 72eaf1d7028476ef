#pragma once

/* -1, 0 or 1, for qsort(). A subtraction could overflow. */
#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))
