#include "tool/capture/run_directory.h"

#include "common/region/directory.h"
#include "common/region/retention.h"
#include "tool/capture/region_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_ATTEMPTS = 16 /* at a step that another process can undo */
};

static void directory_close(struct run_directory *directory)
{
    g_clear_pointer(&directory->entries, closedir);
    g_clear_pointer(&directory->path, g_free);
    g_clear_pointer(&directory->intake, intake_free);
}

/* Fails if it is someone else's, in use, or removed by the time that we have the lock. */
static bool directory_claim(struct run_directory *directory, const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct stat status;
    bool is_ours =
        flock(fd, LOCK_EX | LOCK_NB) == 0 && stat(path, &status) == 0 && status.st_uid == geteuid();
    directory->entries = is_ours ? fdopendir(fd) : NULL;
    if (!directory->entries) {
        close(fd);
        return false;
    }
    directory->path = g_strdup(path);
    directory->intake = NULL;
    return true;
}

GPtrArray *run_directory_list(const struct run_directory *directory)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    rewinddir(directory->entries);
    for (const struct dirent *entry; (entry = readdir(directory->entries));)
        if (g_str_has_suffix(entry->d_name, REGION_SUFFIX))
            g_ptr_array_add(paths, g_strconcat(directory->path, "/", entry->d_name, NULL));
    intake_list(directory->intake, paths);
    return paths;
}

void run_directory_release(const struct run_directory *directory, const char *path)
{
    if (!intake_release(directory->intake, path))
        unlink(path);
}

char **run_directory_export(const struct run_directory *directory, char **environment)
{
    environment = g_environ_setenv(environment, RUN_DIRECTORY_VARIABLE, directory->path, true);
    return intake_export(directory->intake, environment);
}

void run_directory_remove(struct run_directory *directory)
{
    for (int i = 0; i < MAX_ATTEMPTS; i++) {
        g_autoptr(GPtrArray) paths = run_directory_list(directory);
        for (size_t j = 0; j < paths->len; j++)
            run_directory_release(directory, paths->pdata[j]);
        if (rmdir(directory->path) == 0 || errno != ENOTEMPTY)
            break;
    }
    directory_close(directory);
}

static bool directory_has_live_region(const struct run_directory *directory)
{
    g_autoptr(GPtrArray) paths = run_directory_list(directory);
    bool is_alive = false;
    for (size_t i = 0; i < paths->len && !is_alive; i++) {
        struct region_file file;
        if (region_file_open(&file, paths->pdata[i], NULL) != REGION_OPENED)
            continue;
        is_alive = region_file_is_alive(&file);
        region_file_close(&file);
    }
    return is_alive;
}

/* What its collector had not saved is now only here, so the regions join those of other dead
 * processes. One that cannot be moved keeps the directory. */
static void abandoned_empty(const struct run_directory *abandoned, const char *parent)
{
    g_autoptr(GPtrArray) paths = run_directory_list(abandoned);
    for (size_t i = 0; i < paths->len; i++) {
        g_autofree char *path = g_strconcat(parent, strrchr(paths->pdata[i], '/'), NULL);
        (void)rename(paths->pdata[i], path);
    }
    rmdir(abandoned->path);
    retention_sweep(parent, 0);
}

static void abandoned_remove(const char *parent)
{
    g_autoptr(GDir) entries = g_dir_open(parent, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(parent, name, NULL);
        struct run_directory abandoned;
        if (!g_str_has_prefix(name, RUN_DIRECTORY_PREFIX) || !directory_claim(&abandoned, path))
            continue;
        if (!directory_has_live_region(&abandoned))
            abandoned_empty(&abandoned, parent);
        directory_close(&abandoned);
    }
}

static bool parent_fail(const char *parent, GError **error)
{
    return fail(error, "cannot record into %s: %s; set TACHO_DIR to a directory of yours on tmpfs",
                parent, errno == EPERM ? "it is not private to you" : g_strerror(errno));
}

bool run_directory_create(struct run_directory *directory, GError **error)
{
    char parent[PATH_MAX];
    if (!directory_prepare(parent, sizeof parent))
        return parent_fail(parent, error);
    abandoned_remove(parent);
    /* Until it is locked, another run can take the new directory for an abandoned one. */
    for (int i = 0; i < MAX_ATTEMPTS; i++) {
        g_autofree char *path = g_build_filename(parent, RUN_DIRECTORY_PREFIX "XXXXXX", NULL);
        if (!g_mkdtemp(path))
            break;
        if (directory_claim(directory, path)) {
            directory->intake = intake_new();
            return true;
        }
    }
    return parent_fail(parent, error);
}
