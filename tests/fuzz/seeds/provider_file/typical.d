/* A comment that says provider x { and has an apostrophe: it's fine. */
#include <stdint.h>
#define Oid unsigned int /* trailing */
#define TEXT \
	const char *
#define LIMIT(x) ((x) + 1)
#pragma D depends_on library procfs.d
typedef struct { int a; char *b; } info_t;
typedef char *name_t;
typedef void (*callback_t)(int);
translator info_t <struct c *p> { a = 1; b = "};"; };

provider app {
	probe none(void); // nothing
	probe plain(Oid, unsigned long long big, TEXT text, name_t name, unknown_t *other);
	probe sized(char key[n], uint8_t data[n], size_t n, uint8_t id[16], char fixed[64]);
	probe others(double d, float, callback_t call, char **argv, unsigned char *raw, int arg1);
	probe translated(struct c *p) : (info_t *p);
#ifdef OLD
	probe either(int a);
#else
	probe either(int a, int b);
#endif
};
#pragma D attributes Evolving/Evolving/Common provider app provider
