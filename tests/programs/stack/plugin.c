/* Built with different FRAMEs, the code is at the same addresses and needs different rules. */
#include "witness.h"

KEEP void NAME(void)
{
	volatile char frame[FRAME];

	frame[0] = 0;
	witness();
	frame[1] = frame[0];
}

void plugin(void)
{
	NAME();
	NO_TAIL_CALL();
}
