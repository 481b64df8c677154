#include "tool/capture/region_list.h"

#include "common/format/clock.h"
#include "common/proc/ids.h"
#include "common/region/directory.h"
#include "common/region/liveness.h"
#include "common/region/view.h"
#include "tool/capture/outside/proc_files.h"
#include "tool/capture/region_file.h"

#include <errno.h>
#include <fcntl.h>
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

/* A child that has not made its own region yet still maps its parent's. */
static bool region_is_of(const char *path, pid_t pid)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    struct process_identity identity;
    bool is_own =
        REGION_FIELD_READ(fd, identity, &identity) && (pid_t)identity.pid == proc_own_tid(pid, pid);
    close(fd);
    return is_own;
}

/* The line of /proc/PID/maps that ends so, or NULL. */
static char *mapping_find(const char *pid, const char *ending)
{
    g_autofree char *path = g_strdup_printf("/proc/%s/maps", pid);
    g_autofree char *maps = NULL;
    const char *end = g_file_get_contents(path, &maps, NULL, NULL) ? strstr(maps, ending) : NULL;
    if (!end)
        return NULL;
    const char *line = end;
    while (line > maps && line[-1] != '\n')
        line--;
    return g_strndup(line, strcspn(line, "\n"));
}

/* For a removed region that no thread holds. The kernel lets only root open a mapping. */
static char *mappings_search(const char *pid, struct held_region *held)
{
    g_autofree char *line = geteuid() == 0 ? mapping_find(pid, REGION_SUFFIX DELETED "\n") : NULL;
    if (!line)
        return NULL;
    char *dash;
    unsigned long start = strtoul(line, &dash, 16);
    g_snprintf(held->path, sizeof held->path, "/proc/%s/map_files/%lx-%lx", pid, start,
               strtoul(dash + 1, NULL, 16));
    return region_is_of(held->path, proc_process_own((pid_t)strtol(pid, NULL, 10)))
               ? g_file_read_link(held->path, NULL)
               : NULL;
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
    return mappings_search(pid, held);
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
    g_autofree char *name = g_strdup_printf("%d", proc_process_shown(pid));
    g_autofree char *link = process_search(name, &held);
    if (link)
        return g_strdup(held.path);
    g_autofree char *line = mapping_find(name, REGION_SUFFIX "\n");
    const char *file = line ? strchr(line, '/') : NULL;
    g_autofree char *path = file ? g_strconcat("/proc/", name, "/root", file, NULL) : NULL;
    return path && region_is_of(path, pid) ? g_steal_pointer(&path) : NULL;
}

static void end_text(char *text, size_t capacity)
{
    text[capacity - 1] = '\0';
}

static struct listed_region describe(const struct region_file *file)
{
    struct process_status status;
    view_copy_newest(&file->header->status_count, file->header->status, &status, sizeof status);
    struct stat inode = {0};
    fstat(file->fd, &inode);
    struct listed_region region = {
        .identity = file->header->identity,
        .state = region_file_state(file),
        .checked_unix_ns = status.now.unix_ns + region_alive_after_ns(file->header, &status),
        .crash_signal = (int)(file->header->crash_signal & 0x7f),
        .memory_bytes = (uint64_t)inode.st_blocks * S_BLKSIZE,
    };
    /* With no service thread at work, a process gives no sign of life while it sleeps. */
    if (region.state == REGION_RUNNING &&
        (!file->header->mailbox.is_served || file->header->is_parked))
        region.checked_unix_ns = clock_ns(CLOCK_REALTIME);
    region.is_spent = region.state == REGION_ENDED &&
                      (file->header->ending == ENDING_EXEC || file->header->exit_status == 0);
    struct process_identity *identity = &region.identity;
    end_text(identity->boot_id, sizeof identity->boot_id);
    end_text(identity->host, sizeof identity->host);
    end_text(identity->executable, sizeof identity->executable);
    end_text(identity->command, sizeof identity->command);
    identity->command_bytes = MIN(identity->command_bytes, sizeof identity->command);
    return region;
}

static void add_region(struct region_list *list, const char *path, bool is_collected)
{
    struct region_file file;
    g_autoptr(GError) refusal = NULL;
    enum region_opening opening = region_file_open(&file, path, &refusal);
    if (opening == REGION_REFUSED)
        g_ptr_array_add(list->refusals, g_strdup(refusal->message));
    if (opening != REGION_OPENED)
        return;
    struct listed_region region = describe(&file);
    region.path = g_strdup(path);
    region.is_collected = is_collected;
    g_array_append_val(list->regions, region);
    region_file_close(&file);
}

static bool add_directory(struct region_list *list, const char *directory, bool is_collected,
                          GError **error)
{
    g_autoptr(GDir) entries = g_dir_open(directory, 0, error);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(directory, name, NULL);
        if (g_str_has_suffix(name, REGION_SUFFIX))
            add_region(list, path, is_collected);
        else if (!is_collected && g_str_has_prefix(name, RUN_DIRECTORY_PREFIX))
            add_directory(list, path, true, NULL);
    }
    return entries != NULL;
}

/* A file with the same id is a copy that the process has made. */
static void add_held(struct region_list *list)
{
    g_autoptr(GArray) regions = held_regions_list(list->directory);
    for (guint i = 0; i < regions->len; i++) {
        const struct held_region *held = &g_array_index(regions, struct held_region, i);
        for (guint j = list->regions->len; j-- > 0;)
            if (g_array_index(list->regions, struct listed_region, j).identity.region_id ==
                held->id)
                g_array_remove_index_fast(list->regions, j);
        add_region(list, held->path, held->is_collected);
    }
}

static int compare_starts(const void *a, const void *b)
{
    uint64_t left = ((const struct listed_region *)a)->identity.started.unix_ns;
    uint64_t right = ((const struct listed_region *)b)->identity.started.unix_ns;
    return (left > right) - (left < right);
}

static void clear_region(void *region)
{
    g_free(((struct listed_region *)region)->path);
}

struct region_list *region_list_new(GError **error)
{
    char directory[PATH_MAX];
    if (!directory_prepare(directory, sizeof directory)) {
        fail(error, "cannot look for regions in %s: %s; set TACHO_DIR as the process has it",
             directory, errno == EPERM ? "it is not private to you" : g_strerror(errno));
        return NULL;
    }
    struct region_list *list = g_new(struct region_list, 1);
    list->directory = g_strdup(directory);
    list->regions = g_array_new(false, false, sizeof(struct listed_region));
    g_array_set_clear_func(list->regions, clear_region);
    list->refusals = g_ptr_array_new_with_free_func(g_free);
    if (!add_directory(list, directory, false, error)) {
        region_list_free(list);
        return NULL;
    }
    add_held(list);
    g_array_sort(list->regions, compare_starts);
    return list;
}

void region_list_free(struct region_list *list)
{
    g_free(list->directory);
    g_array_unref(list->regions);
    g_ptr_array_unref(list->refusals);
    g_free(list);
}
