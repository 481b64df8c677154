#include "common/region/directory.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool refuse(int number)
{
    errno = number;
    return false;
}

static bool path_write_absolute(char *path, size_t capacity, const char *chosen)
{
    size_t used = 0;
    bool is_relative = chosen[0] != '/';
    bool has_base = is_relative && getcwd(path, capacity);
    if (has_base)
        used = strlen(path);
    int length = snprintf(path + used, capacity - used, "%s%s", has_base ? "/" : "", chosen);
    if ((size_t)length >= capacity - used)
        return refuse(ENAMETOOLONG);
    return has_base || !is_relative;
}

void directory_choose_default(struct directory *directory)
{
    directory->is_default = true;
    (void)snprintf(directory->path, sizeof directory->path, "/dev/shm/tacho-%u", geteuid());
}

bool directory_choose(struct directory *directory)
{
    /* The caller of a setuid program must not choose where it writes. */
    const char *chosen = secure_getenv("TACHO_DIR");
    directory->is_default = false;
    if (chosen && chosen[0] != '\0')
        return path_write_absolute(directory->path, sizeof directory->path, chosen);
    directory_choose_default(directory);
    return true;
}

bool directory_make(const struct directory *directory, struct stat *status)
{
    /* Anyone can create the default name first, or plant a link under it. */
    int (*examine)(const char *, struct stat *) = directory->is_default ? lstat : stat;
    if (examine(directory->path, status) != 0 &&
        ((mkdir(directory->path, 0700) != 0 && errno != EEXIST) ||
         examine(directory->path, status) != 0))
        return false;
    if (!directory->is_default)
        return S_ISDIR(status->st_mode) || refuse(ENOTDIR);
    return (S_ISDIR(status->st_mode) && status->st_uid == geteuid() &&
            (status->st_mode & 077) == 0) ||
           refuse(EPERM);
}

bool directory_prepare(char *path, size_t capacity)
{
    struct directory directory;
    bool is_chosen = directory_choose(&directory);
    if ((size_t)snprintf(path, capacity, "%s", directory.path) >= capacity)
        return refuse(ENAMETOOLONG);
    return is_chosen && directory_make(&directory, &(struct stat){0});
}
