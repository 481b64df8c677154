#include "tool/util/output.h"

#include "tool/util/rescue.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define RANDOM_PART "XXXXXX"

enum {
    MAX_LINKS = 40,
    BUFFER_BYTES = 64 * 1024
};

struct output {
    char *name;      /* for messages */
    char *target;    /* the path with links followed; NULL when written directly */
    char *temporary; /* NULL unless that file exists */
    int fd;
    int first_errno;
    FILE *stream;
    char buffer[BUFFER_BYTES];
};

/* What a fatal signal would leave behind. A command writes one file at a time. */
static const char *_Atomic unfinished_path;

static void unfinished_remove_and_die(int number)
{
    const char *path = unfinished_path;
    if (path)
        unlink(path);
    raise(number);
}

/* Touches only signals that would kill us, so a program that we exec inherits no change. */
static void unfinished_guard(const char *path)
{
    static const int SIGNALS[] = {SIGHUP, SIGINT, SIGTERM, SIGPIPE, SIGXFSZ};
    unfinished_path = path;
    struct sigaction guard = {.sa_handler = unfinished_remove_and_die, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < G_N_ELEMENTS(SIGNALS); i++) {
        struct sigaction old;
        if (sigaction(SIGNALS[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(SIGNALS[i], &guard, NULL);
    }
}

static const char *errno_advice(int number)
{
    switch (number) {
    case ENOENT:
        return "create its directory or choose another path";
    case EISDIR:
        return "give the name of a file";
    case ENOSPC:
    case EDQUOT:
        return "free some space or write to another disk";
    case EFBIG:
        return "raise the limit on file size (ulimit -f) or write less";
    case EPIPE:
        return "its reader stopped early";
    default:
        return "choose a path that you can write to";
    }
}

static bool output_fail(const struct output *output, int number, GError **error)
{
    return fail(error, "cannot write %s: %s; %s", output->name, g_strerror(number),
                errno_advice(number));
}

static ssize_t output_write(void *cookie, const char *data, size_t size_bytes)
{
    struct output *output = cookie;
    size_t done = 0;
    while (done < size_bytes && output->first_errno == 0) {
        ssize_t written = write(output->fd, data + done, size_bytes - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            output->first_errno = errno;
    }
    return (ssize_t)done;
}

/* Unlike realpath(), this follows a link to a file that does not exist yet. */
static char *path_follow_links(const char *path)
{
    char *current = g_strdup(path);
    for (int i = 0; i < MAX_LINKS; i++) {
        g_autofree char *link = g_file_read_link(current, NULL);
        if (!link)
            break;
        g_autofree char *directory = g_path_get_dirname(current);
        g_free(current);
        current = link[0] == '/' ? g_strdup(link) : g_build_filename(directory, link, NULL);
    }
    return current;
}

/* How the names of the target's temporary files begin. */
static char *temporary_prefix_new(const char *target)
{
    g_autofree char *name = g_path_get_basename(target);
    return g_strdup_printf(".tacho-partial-%.200s-", name);
}

/* A file that is still being written is locked. */
static bool temporary_is_abandoned(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0)
        return false;
    bool is_abandoned = lseek(fd, 0, SEEK_END) > 0 && flock(fd, LOCK_SH | LOCK_NB) == 0;
    close(fd);
    return is_abandoned;
}

GPtrArray *output_list_abandoned(const char *path)
{
    g_autofree char *target = path_follow_links(path);
    g_autofree char *directory = g_path_get_dirname(target);
    g_autofree char *prefix = temporary_prefix_new(target);
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        if (!g_str_has_prefix(name, prefix) || strlen(name) != strlen(prefix) + strlen(RANDOM_PART))
            continue;
        g_autofree char *found = g_build_filename(directory, name, NULL);
        if (temporary_is_abandoned(found))
            g_ptr_array_add(paths, g_steal_pointer(&found));
    }
    return paths;
}

/* `earlier` describes the file to replace, or is NULL. */
static int output_open_temporary(struct output *output, const char *path,
                                 const struct stat *earlier)
{
    if (earlier && access(path, W_OK) != 0)
        return -1;
    output->target = path_follow_links(path);
    g_autofree char *directory = g_path_get_dirname(output->target);
    g_autofree char *prefix = temporary_prefix_new(output->target);
    g_autofree char *temporary = g_strconcat(directory, "/", prefix, RANDOM_PART, NULL);
    int fd = g_mkstemp_full(temporary, O_RDWR | O_CLOEXEC, earlier ? 0600 : 0666);
    if (fd < 0)
        return -1;
    flock(fd, LOCK_EX | LOCK_NB);
    if (earlier)
        fchmod(fd, earlier->st_mode & 0777);
    output->temporary = g_steal_pointer(&temporary);
    unfinished_guard(output->temporary);
    return fd;
}

/* As /dev/stdout is: replacing it would undo a shell's >>. */
static bool file_is_standard_output(const struct stat *file)
{
    struct stat standard;
    return fstat(STDOUT_FILENO, &standard) == 0 && standard.st_dev == file->st_dev &&
           standard.st_ino == file->st_ino;
}

static int output_open_fd(struct output *output, const char *path)
{
    struct stat file;
    bool is_dash = strcmp(path, "-") == 0;
    if (!is_dash && stat(path, &file) != 0)
        return errno == ENOENT ? output_open_temporary(output, path, NULL) : -1;
    if (is_dash || file_is_standard_output(&file))
        return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (S_ISREG(file.st_mode))
        return output_open_temporary(output, path, &file);
    return open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
}

bool output_is_same_file(const char *path, const char *other)
{
    struct stat left;
    struct stat right;
    return stat(path, &left) == 0 && stat(other, &right) == 0 && left.st_dev == right.st_dev &&
           left.st_ino == right.st_ino;
}

struct output *output_open(const char *path, GError **error)
{
    if (path[0] == '\0') {
        fail(error, "the name of the output file is empty; give a path");
        return NULL;
    }
    struct output *output = g_new0(struct output, 1);
    output->name = g_strdup(strcmp(path, "-") == 0 ? "standard output" : path);
    output->fd = output_open_fd(output, path);
    if (output->fd >= 0)
        output->stream = fopencookie(output, "w", (cookie_io_functions_t){.write = output_write});
    if (!output->stream) {
        output_fail(output, errno, error);
        output_abort(output);
        return NULL;
    }
    setvbuf(output->stream, output->buffer, _IOFBF, sizeof output->buffer);
    return output;
}

FILE *output_stream(const struct output *output)
{
    return output->stream;
}

int output_fd(const struct output *output)
{
    return output->fd;
}

bool output_is_terminal(const struct output *output)
{
    return isatty(output->fd);
}

bool output_flush(struct output *output, GError **error)
{
    fflush(output->stream);
    return output->first_errno == 0 || output_fail(output, output->first_errno, error);
}

static void temporary_forget(struct output *output)
{
    unfinished_path = NULL;
    g_clear_pointer(&output->temporary, g_free);
}

/* A recorded `make clean` removes the temporary file, or its whole directory. */
static bool temporary_restore(struct output *output)
{
    if (rescue_is_at(output->fd, output->temporary))
        return true;
    int fd = rescue_to(output->fd, output->temporary);
    if (fd < 0)
        return false;
    close(output->fd);
    output->fd = fd;
    return true;
}

/* Returns where the file is now, or NULL. */
static char *temporary_set_aside(struct output *output, const char *tag)
{
    unfinished_path = NULL;
    g_autofree char *temporary = g_steal_pointer(&output->temporary);
    if (!rescue_is_at(output->fd, temporary))
        return rescue_aside(&output->fd, 1, output->target, tag);
    g_autofree char *aside = rescue_name(output->target, tag);
    return g_strdup(rename(temporary, aside) == 0 ? aside : temporary);
}

static bool output_rename(struct output *output, GError **error)
{
    /* Some file systems report a failed write only when the data goes to the disk. */
    bool is_whole = fdatasync(output->fd) == 0 || errno == EINVAL;
    if (is_whole && temporary_restore(output) && rename(output->temporary, output->target) == 0) {
        temporary_forget(output);
        return true;
    }
    output_fail(output, errno, error);
    g_autofree char *kept = temporary_set_aside(output, is_whole ? "saved" : "partial");
    rescue_tell(error, is_whole ? "The whole file" : "What was written", kept);
    return false;
}

bool output_commit(struct output *output, GError **error)
{
    bool ok = output_flush(output, error) && (!output->temporary || output_rename(output, error));
    output_abort(output);
    return ok;
}

void output_keep_partial(struct output *output, GError **error)
{
    if (output->temporary) {
        g_autofree char *kept = temporary_set_aside(output, "partial");
        rescue_tell(error, "What was written until then", kept);
    }
    output_abort(output);
}

void output_abort(struct output *output)
{
    if (!output)
        return;
    if (output->stream)
        fclose(output->stream);
    if (output->fd >= 0)
        close(output->fd);
    if (output->temporary) {
        unlink(output->temporary);
        temporary_forget(output);
    }
    g_free(output->target);
    g_free(output->name);
    g_free(output);
}

bool output_check_apart(const char *path, const char *recording, GError **error)
{
    return !output_is_same_file(path, recording) ||
           fail(error, "%s is the recording itself; give the output another name", path);
}
