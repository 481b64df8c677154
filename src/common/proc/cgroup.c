#include "common/proc/cgroup.h"

#include <stdlib.h>
#include <string.h>

struct hierarchy {
    const char *controller; /* in a line of /proc/PID/cgroup */
    const char *mount;
    const char *quota_file;
};

/* Where both are mounted, v1 has the controller. */
static const struct hierarchy HIERARCHIES[] = {
    {"cpu", "/cpu", "cpu.cfs_quota_us"},
    {"", "", "cpu.max"},
};

/* A line is ID:CONTROLLER,CONTROLLER:PATH. The path runs to the end of the line. */
static const char *path_in_line(const char *line, const char *controller)
{
    const char *at = line + strcspn(line, ":\n");
    bool is_listed = false;
    if (*at != ':')
        return NULL;
    do {
        size_t length = strcspn(++at, ",:\n");
        is_listed |= length == strlen(controller) && strncmp(at, controller, length) == 0;
        at += length;
    } while (*at == ',');
    return is_listed && *at == ':' ? at + 1 : NULL;
}

static const char *path_find(const char *line, const char *controller)
{
    const char *path = NULL;
    for (; path == NULL && *line != '\0'; line += *line == '\n') {
        path = path_in_line(line, controller);
        line += strcspn(line, "\n");
    }
    return path;
}

static bool file_name(char out[CGROUP_PATH_BYTES], const char *root, const char *mount,
                      const char *path, size_t length, const char *file)
{
    if (strlen(root) + strlen(mount) + length + strlen(file) + sizeof "/" > CGROUP_PATH_BYTES)
        return false;
    char *end = mempcpy(stpcpy(stpcpy(out, root), mount), path, length);
    stpcpy(stpcpy(end, "/"), file);
    return true;
}

/* Going up also reaches the cgroup of a container, which is mounted in place of the root. */
bool cgroup_find_quota(const char *memberships, const char *root, cgroup_file_reader *read_file,
                       char stat_path[CGROUP_PATH_BYTES])
{
    const struct hierarchy *in = HIERARCHIES;
    const char *path = path_find(memberships, in->controller);
    if (path == NULL)
        path = path_find(memberships, (++in)->controller);
    if (path == NULL || strncmp(path, "/..", 3) == 0) /* it is outside the reader's namespace */
        return false;
    for (size_t length = strcspn(path, "\n");;) {
        char quota[32]; /* "max" or -1 for none */
        if (file_name(stat_path, root, in->mount, path, length, in->quota_file) &&
            read_file(stat_path, quota, sizeof quota) && quota[0] >= '1' && quota[0] <= '9')
            return file_name(stat_path, root, in->mount, path, length, "cpu.stat");
        if (length <= 1)
            return false;
        while (--length > 0 && path[length] != '/')
            continue;
    }
}

bool cgroup_parse_throttled(const char *stat, uint64_t *throttled_ns)
{
    static const struct {
        char label[20];
        uint64_t unit_ns;
    } FORMS[] = {{"\nthrottled_usec ", 1000}, {"\nthrottled_time ", 1}};
    for (size_t i = 0; i < sizeof FORMS / sizeof *FORMS; i++) {
        const char *at = strstr(stat, FORMS[i].label);
        if (at != NULL) {
            *throttled_ns = strtoull(at + strlen(FORMS[i].label), NULL, 10) * FORMS[i].unit_ns;
            return true;
        }
    }
    return false;
}
