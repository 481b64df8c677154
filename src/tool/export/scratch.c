#include "tool/export/scratch.h"

#include <unistd.h>

/* tmpfile() would ignore TMPDIR, the user's only way to a disk with more room. */
FILE *scratch_open(void)
{
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "tacho-XXXXXX", NULL);
    int fd = g_mkstemp(path);
    if (fd < 0)
        return NULL;
    unlink(path);
    return fdopen(fd, "w+");
}

bool scratch_fail(int failure, GError **error)
{
    return fail(error,
                "cannot keep a temporary file in %s: %s; set TMPDIR to a folder with room for it",
                g_get_tmp_dir(), g_strerror(failure));
}
