#include "tool/capture/target.h"

#include "common/region/locality.h"
#include "tool/capture/held_regions.h"
#include "tool/capture/region_list.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

enum {
    REGION_ID_DIGITS = 16
};

static int rank_of(const struct listed_region *region)
{
    if (region->state == REGION_RUNNING || region->state == REGION_STOPPED)
        return identity_is_local(&region->identity) ? 3 : 2;
    return region->state == REGION_DEAD;
}

static bool refuse_pid(const struct region_list *list, pid_t pid, GError **error)
{
    if (kill(pid, 0) == 0)
        return fail(error,
                    "process %d has no region in %s; start it with `tacho exec` or TACHO=on, and "
                    "run tacho as the same user with the same TACHO_DIR",
                    pid, list->directory);
    if (errno == EPERM)
        return fail(error, "process %d belongs to another user; run tacho as that user", pid);
    return fail(error,
                "there is no process %d, and it left no region in %s (a clean exit leaves none); "
                "`tacho ps` lists what there is",
                pid, list->directory);
}

static char *find_pid(const struct region_list *list, pid_t pid, GError **error)
{
    const struct listed_region *best = NULL;
    bool is_ambiguous = false;
    for (guint i = 0; i < list->regions->len; i++) {
        const struct listed_region *region = &g_array_index(list->regions, struct listed_region, i);
        if ((pid_t)region->identity.pid != pid || (best && rank_of(region) < rank_of(best)))
            continue;
        is_ambiguous = best && rank_of(region) == rank_of(best) &&
                       region->identity.pid_namespace != best->identity.pid_namespace;
        best = region;
    }
    /* The process that has the PID now may record elsewhere, as after setuid. */
    char *held = best && rank_of(best) >= 2 ? NULL : held_region_find(pid);
    if (held)
        return held;
    if (!best)
        refuse_pid(list, pid, error);
    else if (is_ambiguous)
        fail(error, "several containers have a process %d; give a region's id from `tacho ps`",
             pid);
    return best && !is_ambiguous ? g_strdup(best->path) : NULL;
}

static char *find_id(const struct region_list *list, uint64_t id, GError **error)
{
    for (guint i = 0; i < list->regions->len; i++) {
        const struct listed_region *region = &g_array_index(list->regions, struct listed_region, i);
        if (region->identity.region_id == id)
            return g_strdup(region->path);
    }
    /* If the file is there and was refused, opening it says why. */
    g_autofree char *path = g_strdup_printf("%s/%016" PRIx64 REGION_SUFFIX, list->directory, id);
    if (g_file_test(path, G_FILE_TEST_EXISTS))
        return g_steal_pointer(&path);
    fail(error, "there is no region %016" PRIx64 " in %s; `tacho ps` lists what there is", id,
         list->directory);
    return NULL;
}

static char *find_path(const char *typed, GError **error)
{
    g_autofree char *word = g_strstrip(g_strdup(typed));
    guint64 number;
    bool is_id = strlen(word) == REGION_ID_DIGITS &&
                 g_ascii_string_to_unsigned(word, 16, 0, UINT64_MAX, &number, NULL);
    if (!is_id && !g_ascii_string_to_unsigned(word, 10, 1, INT32_MAX, &number, NULL)) {
        if (strchr(typed, '/') || g_str_has_suffix(typed, REGION_SUFFIX))
            return g_strdup(typed);
        fail(error, "'%s' is not one PID, region id or path of a region; `tacho ps` lists them",
             typed);
        return NULL;
    }
    struct region_list *list = region_list_new(error);
    if (!list)
        return NULL;
    char *path = is_id ? find_id(list, number, error) : find_pid(list, (pid_t)number, error);
    region_list_free(list);
    return path;
}

bool target_open(struct target *target, const char *typed, GError **error)
{
    g_autofree char *path = find_path(typed, error);
    if (!path || region_file_open(&target->file, path, error) != REGION_OPENED)
        return false;
    const struct process_identity *identity = &target->file.header->identity;
    g_autofree char *executable = g_strndup(identity->executable, sizeof identity->executable);
    g_autofree char *name = g_path_get_basename(executable);
    target->name = g_strdup_printf("%s (pid %" PRIu32 ")", name, identity->pid);
    target->path = g_steal_pointer(&path);
    return true;
}

bool target_open_live(struct target *target, const char *typed, GError **error)
{
    if (!target_open(target, typed, error))
        return false;
    if (region_file_is_alive(&target->file))
        return true;
    fail(error, "%s is dead; save what it left with `tacho dump %s`", target->name, typed);
    target_close(target);
    return false;
}

bool target_is_at(const struct target *target, const char *path)
{
    struct stat own;
    struct stat other;
    return fstat(target->file.fd, &own) == 0 && stat(path, &other) == 0 &&
           own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

void target_close(struct target *target)
{
    region_file_close(&target->file);
    g_free(target->path);
    g_free(target->name);
}
