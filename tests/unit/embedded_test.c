#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/embedded.h"
#include "test.h"

TEST(assets_equal_their_files)
{
	const struct embedded_file *file = embedded_assets;
	glob_t paths;

	glob("src/*/assets/*", 0, NULL, &paths);
	for (size_t i = 0; i < paths.gl_pathc; i++, file++) {
		test_context("%s", paths.gl_pathv[i]);
		CHECK_STR(file->name, basename(paths.gl_pathv[i]));
		CHECK_STR(file->data, test_shell("cat '%s'", paths.gl_pathv[i]));
		CHECK_EQ(file->size, strlen(file->data));
	}
	CHECK_STR(file->name, NULL);
	globfree(&paths);
}

TEST(every_routine_is_an_aligned_elf_file)
{
	const struct embedded_file *file = embedded_routines;
	glob_t paths;

	glob("bpf/*.bpf.c", 0, NULL, &paths);
	for (; file->name; file++) {
		CHECK_MEM(file->data, "\177ELF", 4);
		CHECK_EQ((uintptr_t)file->data % 8, 0);
	}
	CHECK_EQ(file - embedded_routines, paths.gl_pathc);
	globfree(&paths);
}
