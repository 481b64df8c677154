#include "tool/capture/held_regions.h"

#include "common/region/directory.h"
#include "tool/capture/region_file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MEMFD_LINK "/memfd:" REGION_MEMFD_PREFIX
#define DELETED " (deleted)"

static bool link_is_of_region(const char *link)
{
    return g_str_has_prefix(link, MEMFD_LINK) || g_str_has_suffix(link, REGION_SUFFIX) ||
           g_str_has_suffix(link, REGION_SUFFIX DELETED);
}

/* Fills in the path, and returns what it links to, or NULL. */
static char *process_search(const char *pid, struct held_region *held)
{
    g_autofree char *tasks_path = g_strdup_printf("/proc/%s/task", pid);
    g_autoptr(GDir) tasks = g_dir_open(tasks_path, 0, NULL);
    for (const char *tid; tasks && (tid = g_dir_read_name(tasks));) {
        g_snprintf(held->path, sizeof held->path, "%s/%s/fd/%d", tasks_path, tid,
                   REGION_HELD_DESCRIPTOR);
        g_autofree char *link = g_str_equal(tid, pid) ? NULL : g_file_read_link(held->path, NULL);
        if (link && link_is_of_region(link))
            return g_steal_pointer(&link);
    }
    return NULL;
}

static bool link_belongs(const char *link, const char *directory, struct held_region *held)
{
    if (!g_str_has_suffix(link, DELETED))
        return false;
    g_autofree char *memfd_link = g_strconcat(MEMFD_LINK, directory, DELETED, NULL);
    if (g_str_equal(link, memfd_link))
        return true;
    g_autofree char *real = realpath(directory, NULL);
    g_autofree char *run_prefix = g_strconcat(real ?: directory, "/" RUN_DIRECTORY_PREFIX, NULL);
    g_autofree char *parent = g_path_get_dirname(link);
    held->is_collected = g_str_has_prefix(parent, run_prefix);
    return held->is_collected || g_str_equal(parent, real ?: directory);
}

/* A process that exits cleanly has removed its region itself. */
static bool region_identify(struct held_region *held)
{
    struct region_file file;
    if (region_file_open(&file, held->path, NULL) != REGION_OPENED)
        return false;
    held->id = file.header->identity.region_id;
    bool is_exiting = file.header->ending == ENDING_EXIT && file.header->exit_status == 0;
    region_file_close(&file);
    return !is_exiting;
}

static bool process_is_ours(const char *pid)
{
    g_autofree char *path = g_strconcat("/proc/", pid, NULL);
    struct stat status;
    return geteuid() == 0 || (stat(path, &status) == 0 && status.st_uid == geteuid());
}

GArray *held_regions_list(const char *directory)
{
    GArray *regions = g_array_new(false, false, sizeof(struct held_region));
    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
    for (const char *pid; processes && (pid = g_dir_read_name(processes));) {
        if (!g_ascii_isdigit(pid[0]) || !process_is_ours(pid))
            continue;
        struct held_region held = {0};
        g_autofree char *link = process_search(pid, &held);
        if (link && link_belongs(link, directory, &held) && region_identify(&held))
            g_array_append_val(regions, held);
    }
    return regions;
}

char *held_region_find(pid_t pid)
{
    struct held_region held;
    g_autofree char *name = g_strdup_printf("%d", pid);
    g_autofree char *link = process_search(name, &held);
    return link ? g_strdup(held.path) : NULL;
}
