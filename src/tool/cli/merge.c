/* `tacho merge`: joins recordings. They are put end to end in a temporary file, whose reader sorts
 * out what they share. */
#include "tool/cli/command.h"
#include "tool/cli/rewrite.h"
#include "tool/recording/chunks/chunk_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <unistd.h>

struct merge_options {
    char **paths; /* ends in NULL */
    const char *output;
};

static const char DESCRIPTION[] =
    "Join recordings into one. What several of them hold counts once. A directory stands for the "
    ".tacho files in it.\n"
    "\n"
    "Examples:\n"
    "  tacho merge before.tacho after.tacho -o both.tacho\n"
    "  tacho merge client.tacho server-chunks/ -o all.tacho";

static const struct argp_option OPTIONS[] = {REWRITE_OUTPUT_OPTION, {0}};

/* NOLINTNEXTLINE(readability-non-const-parameter): argp chooses the type */
static error_t option_parse(int key, char *argument, struct argp_state *state)
{
    struct merge_options *options = state->input;
    switch (key) {
    case 'o':
        options->output = argument;
        return 0;
    case ARGP_KEY_ARGS:
        options->paths = state->argv + state->next;
        return 0;
    case ARGP_KEY_END:
        if (!options->paths)
            argp_error(state, "name the recordings to merge");
        else if (!options->output)
            argp_error(state, "name the output with -o OUT");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static bool copy_whole(const char *path, int joined_fd, GError **error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail(error, "cannot open %s: %s", path, g_strerror(errno));
    ssize_t bytes;
    while ((bytes = sendfile(joined_fd, fd, NULL, INT32_MAX)) > 0)
        ;
    if (bytes < 0)
        fail(error, "cannot copy %s to %s: %s", path, g_get_tmp_dir(), g_strerror(errno));
    close(fd);
    return bytes == 0;
}

static bool append_file(const char *path, int joined_fd, GError **error)
{
    struct chunk_file file;
    struct cursor body;
    bool is_open = chunk_file_open(&file, path, error);
    bool has_chunk = is_open && chunk_file_next(&file, &body, error);
    if (!has_chunk && !*error)
        fail(error, "no part of %s is whole; copy it again, or leave it out", path);
    bool is_copied = has_chunk && copy_whole(path, joined_fd, error);
    chunk_file_close(&file);
    return is_copied;
}

/* `tacho record` names its directory of parts like a file. */
static bool append_recording(const char *path, int joined_fd, GError **error)
{
    g_autoptr(GPtrArray) parts = parts_list(path);
    for (guint i = 0; i < parts->len; i++) {
        if (!append_file(parts->pdata[i], joined_fd, error))
            return false;
    }
    return parts->len > 0 || append_file(path, joined_fd, error);
}

static bool append_directory(const char *path, int joined_fd, GError **error)
{
    g_autoptr(GDir) directory = g_dir_open(path, 0, error);
    if (!directory)
        return false;
    bool has_any = false;
    for (const char *name; (name = g_dir_read_name(directory));) {
        if (!g_str_has_suffix(name, ".tacho"))
            continue;
        g_autofree char *file = g_build_filename(path, name, NULL);
        if (!append_recording(file, joined_fd, error))
            return false;
        has_any = true;
    }
    return has_any || fail(error, "%s has no .tacho files", path);
}

static bool merge(const struct merge_options *options, int joined_fd, GError **error)
{
    for (char **path = options->paths; *path; path++) {
        bool is_directory = g_file_test(*path, G_FILE_TEST_IS_DIR);
        if (!(is_directory ? append_directory : append_file)(*path, joined_fd, error))
            return false;
    }
    g_autofree char *joined = g_strdup_printf("/proc/self/fd/%d", joined_fd);
    struct input *input = input_open(joined, &(struct input_options){0}, error);
    bool is_written = input && rewrite(input, &EDIT_NOTHING, options->output, error);
    g_clear_pointer(&input, input_close);
    return is_written;
}

int command_merge(int argc, char **argv, GError **error)
{
    const struct argp argp = {OPTIONS, option_parse, "FILE... -o OUT", DESCRIPTION, NULL,
                              NULL,    NULL};
    struct merge_options options = {0};
    arguments_parse(&argp, argc, argv, 0, &options);

    g_autofree char *temporary = NULL;
    int joined_fd = g_file_open_tmp("tacho-XXXXXX", &temporary, error);
    if (joined_fd < 0)
        return EXIT_FAILURE;
    unlink(temporary);
    bool is_written = merge(&options, joined_fd, error);
    close(joined_fd);
    return is_written ? EXIT_SUCCESS : EXIT_FAILURE;
}
