#include "tool/util/rescue.h"

#include "tool/util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_STEM_BYTES = 200 /* leaves room for a tag within NAME_MAX */
};

bool rescue_is_at(int fd, const char *path)
{
    struct stat held;
    struct stat named;
    return fstat(fd, &held) == 0 && stat(path, &named) == 0 && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino;
}

static bool contents_append(int to_fd, int from_fd)
{
    off_t offset = 0;
    ssize_t bytes;
    while ((bytes = sendfile(to_fd, from_fd, &offset, INT32_MAX)) > 0)
        continue;
    return bytes == 0;
}

static int join_to(const int *fds, size_t count, const char *path, mode_t allowed)
{
    g_autofree char *directory = g_path_get_dirname(path);
    struct stat original;
    if (fstat(fds[0], &original) != 0 || g_mkdir_with_parents(directory, 0777) != 0)
        return -1;
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, original.st_mode & allowed);
    if (fd < 0)
        return -1;
    bool is_copied = true;
    for (size_t i = 0; is_copied && i < count; i++)
        is_copied = contents_append(fd, fds[i]);
    if (is_copied && fdatasync(fd) == 0)
        return fd;
    int number = errno;
    unlink(path);
    close(fd);
    errno = number;
    return -1;
}

int rescue_to(int fd, const char *path)
{
    return join_to(&fd, 1, path, 0666);
}

char *rescue_name(const char *path, const char *tag)
{
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *directory = g_path_get_dirname(path);
    if (g_str_has_suffix(path, "/")) {
        g_autofree char *itself = directory;
        directory = g_path_get_dirname(itself);
    }
    const char *dot = strrchr(name, '.') ?: strchr(name, '\0');
    return g_strdup_printf("%s/%.*s.%s-%08x%.16s", directory, (int)MIN(dot - name, MAX_STEM_BYTES),
                           name, tag, g_random_int(), dot);
}

char *rescue_aside(const int *fds, size_t count, const char *path, const char *tag)
{
    g_autofree char *aside = rescue_name(path, tag);
    int fd = join_to(fds, count, aside, 0666);
    if (fd < 0) {
        g_autofree char *name = g_path_get_basename(aside);
        g_free(aside);
        aside = g_build_filename(g_get_tmp_dir(), name, NULL);
        fd = join_to(fds, count, aside, 0600);
    }
    if (fd < 0)
        return NULL;
    close(fd);
    return g_steal_pointer(&aside);
}

void rescue_tell(GError **error, const char *what, const char *path)
{
    if (!error)
        return;
    g_autoptr(GError) cause = g_steal_pointer(error);
    g_autofree char *word = path ? text_shell_path(path) : NULL;
    if (path)
        fail(error, "%s. %s is kept in %s", cause->message, what, word);
    else
        fail(error, "%s. %s could not be saved elsewhere, and is lost", cause->message, what);
}
