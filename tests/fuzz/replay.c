/* Runs a target on each file of a directory, with limits on memory and time. */
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    MAX_SECONDS = 30
};

const bool fuzz_is_replay = true;

size_t LLVMFuzzerMutate(G_GNUC_UNUSED uint8_t *data, size_t size, G_GNUC_UNUSED size_t max_size)
{
    return size;
}

int main(int argc, char **argv)
{
#ifndef IS_SANITIZED
    setrlimit(RLIMIT_AS, &(struct rlimit){1 << 30, 1 << 30});
#endif
    g_autoptr(GDir) directory = argc == 2 ? g_dir_open(argv[1], 0, NULL) : NULL;
    int count = 0;
    for (const char *name; directory && (name = g_dir_read_name(directory)); count++) {
        g_autofree char *path = g_build_filename(argv[1], name, NULL);
        g_autofree char *data = NULL;
        gsize size;
        fprintf(stderr, "%s\n", path);
        if (!g_file_get_contents(path, &data, &size, NULL))
            return EXIT_FAILURE;
        g_autofree uint8_t *exact = g_memdup2(data, size);
        alarm(MAX_SECONDS);
        LLVMFuzzerTestOneInput(exact, size);
    }
    return count > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
