#include "tool/capture/family.h"

#include "common/format/clock.h"
#include "common/region/directory.h"
#include "tool/capture/outside/outside.h"
#include "tool/capture/outside/proc_files.h"
#include "tool/capture/region_list.h"

#include <errno.h>
#include <unistd.h>

enum {
    MAX_POLL_NS = 50000000,
    MIN_SCAN_INTERVAL_NS = 100000000,
    MAX_SCAN_INTERVAL_NS = 1000000000,
    SCAN_COST_FACTOR = 100, /* scans take 1% of a core */
};

struct member {
    struct target target;
    struct consumer *consumer; /* once the family is followed */
    pid_t pid;                 /* the caller's for it; 0 if it is dead or out of sight */
    bool is_named;
    bool has_ended; /* and was flushed for the last time */
};

struct family {
    struct family_options options;
    struct family_head head;
    struct process_tree *tree;
    GPtrArray *members;
    GHashTable *region_ids; /* of all that have been members */
    GHashTable *seen_paths; /* the files in the directory that have been judged */
    GHashTable *lacking;    /* the PIDs that needed the outside recorder at the last scan */
    GArray *bare_pids;      /* named, and without a region */
    char *directory;        /* NULL if it cannot be used */

    struct chunk_sink sink;
    bool is_followed;
    struct inside *inside;
    struct outside *outside;
    char *notice;        /* set once the outside recorder was refused */
    char *region_notice; /* of the first live region that could not be read */
    uint64_t next_scan_ns;
};

/* Members. */

static const struct process_identity *identity_of(const struct member *member)
{
    return &member->target.file.header->identity;
}

static void member_free(void *data)
{
    struct member *member = data;
    consumer_destroy(member->consumer);
    target_close(&member->target);
    g_free(member);
}

static bool has_region(const struct family *family, uint64_t id)
{
    return g_hash_table_contains(family->region_ids, &id);
}

/* Takes over the target. Returns NULL if its region is a member already. */
static struct member *member_add(struct family *family, struct target *target, pid_t pid)
{
    uint64_t id = target->file.header->identity.region_id;
    if (!g_hash_table_add(family->region_ids, g_memdup2(&id, sizeof id))) {
        target_close(target);
        return NULL;
    }
    struct member *member = g_new(struct member, 1);
    *member = (struct member){.target = *target, .pid = pid};
    g_ptr_array_add(family->members, member);
    inside_add(family->inside, target->file.header, target->file.size_bytes);
    if (family->is_followed)
        member->consumer = target_follow(&member->target, ALL_HISTORY, family->sink, NULL);
    return member;
}

static void member_remove(struct family *family, guint index)
{
    const struct member *member = family->members->pdata[index];
    inside_remove(family->inside, member->target.file.header);
    g_ptr_array_remove_index(family->members, index);
}

static const struct member *live_member_of(const struct family *family, pid_t pid)
{
    for (guint i = 0; i < family->members->len; i++) {
        const struct member *member = family->members->pdata[i];
        if (member->pid == pid && region_file_is_alive(&member->target.file))
            return member;
    }
    return NULL;
}

/* Finding the descendants' regions. */

static bool is_child_of_member(const struct family *family, const struct process_identity *identity)
{
    return !family->options.ignores_descendants && has_region(family, identity->parent_region_id);
}

/* Returns false if the file is not set up yet. */
static bool region_consider(struct family *family, const char *path, bool takes_dead)
{
    struct target target;
    enum region_opening opening = target_open_path(&target, path, NULL);
    if (opening != REGION_OPENED)
        return opening == REGION_REFUSED;
    const struct process_identity *identity = &target.file.header->identity;
    bool is_alive = region_file_is_alive(&target.file);
    pid_t pid = is_alive ? identity_visible_pid(identity) : 0;
    bool is_kin = pid != 0 && process_tree_adopt(family->tree, pid);
    /* A daemon has lost its parent, but its region still names it. */
    if (!is_kin && is_child_of_member(family, identity) && pid != getpid()) {
        is_kin = is_alive || takes_dead;
        if (pid != 0)
            process_tree_add(family->tree, pid);
    }
    if (is_kin)
        member_add(family, &target, pid);
    else
        target_close(&target);
    return true;
}

static void directory_search(struct family *family, const char *directory, GHashTable *seen)
{
    g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(directory, name, NULL);
        if (g_str_has_suffix(name, REGION_SUFFIX)) {
            if (g_hash_table_contains(family->seen_paths, path) ||
                region_consider(family, path, true))
                g_hash_table_add(seen, g_steal_pointer(&path));
        } else if (directory == family->directory && g_str_has_prefix(name, RUN_DIRECTORY_PREFIX)) {
            directory_search(family, path, seen);
        }
    }
}

static void new_regions_find(struct family *family)
{
    if (!family->directory)
        return;
    GHashTable *seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    directory_search(family, family->directory, seen);
    g_hash_table_unref(family->seen_paths);
    family->seen_paths = seen;
}

/* A process can record where the caller does not look, as in a container. */
static void held_region_consider(struct family *family, pid_t pid)
{
    g_autofree char *path = live_member_of(family, pid) ? NULL : held_region_find(pid);
    if (!path)
        return;
    struct region_file file;
    g_autoptr(GError) refusal = NULL;
    enum region_opening opening = region_file_open(&file, path, &refusal);
    if (opening == REGION_OPENED) {
        region_file_close(&file);
        region_consider(family, path, false);
    } else if (opening == REGION_REFUSED && !family->region_notice) {
        family->region_notice = g_strdup_printf(
            "Process %d is recorded from outside, without its history and zones: %s.", pid,
            refusal->message);
    }
}

/* A dump also takes what crashed descendants left. Parents come first in the list. */
static void present_regions_find(struct family *family)
{
    process_tree_scan(family->tree);
    g_autoptr(GPtrArray) processes = process_tree_list(family->tree);
    if (processes->len == 0)
        return;
    for (guint i = 0; i < processes->len; i++)
        held_region_consider(family, ((struct tree_process *)processes->pdata[i])->pid);
    struct region_list *list = region_list_new(NULL);
    if (!list)
        return;
    for (guint i = 0; i < list->regions->len; i++) {
        const struct listed_region *region = &g_array_index(list->regions, struct listed_region, i);
        if (region_consider(family, region->path,
                            family->options.accepts_dead && !region->is_spent))
            g_hash_table_add(family->seen_paths, g_strdup(region->path));
    }
    g_free(family->directory);
    family->directory = g_strdup(list->directory);
    region_list_free(list);
}

/* Opening. */

static void head_set(struct family *family, uint32_t pid, const char *executable)
{
    struct family_head *head = &family->head;
    if (head->name)
        return;
    head->pid = pid;
    head->program = g_path_get_basename(executable);
    head->name = g_strdup_printf("%s (pid %u)", head->program, pid);
}

static bool bare_process_add(struct family *family, pid_t pid, GError **error)
{
    if (pid == getpid() || !process_tree_add(family->tree, pid))
        return fail(error, "there is no process %d", pid);
    g_array_append_val(family->bare_pids, pid);
    g_autofree char *executable = proc_executable(pid);
    g_autofree char *obstacle = executable ? NULL : proc_obstacle(pid);
    if (obstacle)
        return fail(error, "cannot see into process %d: %s", pid, obstacle);
    head_set(family, (uint32_t)pid, executable ?: "process");
    return true;
}

static bool word_add(struct family *family, const char *word, GError **error)
{
    bool accepts_dead = family->options.accepts_dead;
    pid_t pid = target_bare_pid(word, accepts_dead);
    if (pid != 0)
        return bare_process_add(family, pid, error);
    struct target target;
    if (!(accepts_dead ? target_open : target_open_live)(&target, word, error))
        return false;
    const struct process_identity *identity = &target.file.header->identity;
    g_autofree char *executable = g_strndup(identity->executable, sizeof identity->executable);
    head_set(family, identity->pid, executable);
    pid = region_file_is_alive(&target.file) ? identity_visible_pid(identity) : 0;
    if (pid != 0)
        process_tree_add(family->tree, pid);
    struct member *member = member_add(family, &target, pid);
    if (member)
        member->is_named = true;
    return true;
}

struct family *family_open(const GPtrArray *words, const struct family_options *options,
                           GError **error)
{
    struct family *family = g_new(struct family, 1);
    *family = (struct family){
        .options = *options,
        .tree = process_tree_new(options->ignores_descendants),
        .members = g_ptr_array_new_with_free_func(member_free),
        .region_ids = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
        .seen_paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .lacking = g_hash_table_new(NULL, NULL),
        .bare_pids = g_array_new(false, false, sizeof(pid_t)),
        .inside = inside_new(),
    };
    for (guint i = 0; family && i < words->len; i++)
        if (!word_add(family, words->pdata[i], error))
            g_clear_pointer(&family, family_free);
    if (family)
        present_regions_find(family);
    return family;
}

void family_free(struct family *family)
{
    inside_free(family->inside);
    g_ptr_array_unref(family->members);
    process_tree_free(family->tree);
    g_hash_table_unref(family->region_ids);
    g_hash_table_unref(family->seen_paths);
    g_hash_table_unref(family->lacking);
    g_array_unref(family->bare_pids);
    g_free(family->directory);
    g_free(family->notice);
    g_free(family->region_notice);
    g_free(family->head.program);
    g_free(family->head.name);
    g_free(family);
}

const struct family_head *family_head(const struct family *family)
{
    return &family->head;
}

const char *family_notice(const struct family *family)
{
    const char *refusal = family->outside ? outside_refusal(family->outside) : family->notice;
    return refusal ?: family->region_notice;
}

bool family_is_alive(struct family *family)
{
    for (guint i = 0; i < family->members->len; i++)
        if (region_file_is_alive(&((struct member *)family->members->pdata[i])->target.file))
            return true;
    if (family->outside) {
        g_autoptr(GArray) pids = outside_live_pids(family->outside);
        return pids->len > 0;
    }
    process_tree_prune(family->tree);
    g_autoptr(GPtrArray) processes = process_tree_list(family->tree);
    return processes->len > 0 && !family->notice;
}

bool family_is_at(const struct family *family, const char *path)
{
    for (guint i = 0; i < family->members->len; i++)
        if (target_is_at(&((struct member *)family->members->pdata[i])->target, path))
            return true;
    return false;
}

bool family_remove(const struct family *family, GError **error)
{
    for (guint i = 0; i < family->members->len; i++) {
        const struct member *member = family->members->pdata[i];
        if (member->is_named && unlink(member->target.path) != 0)
            return fail(error, "cannot remove %s: %s", member->target.path, g_strerror(errno));
    }
    return true;
}

const struct process_tree *family_processes(struct family *family)
{
    process_tree_scan(family->tree);
    return family->tree;
}

/* The outside recorder. */

static bool needs_outside(const struct family *family, pid_t pid)
{
    const struct member *member = live_member_of(family, pid);
    struct inside_process process;
    if (!member)
        return true;
    return inside_find_process(family->inside, pid, identity_of(member)->started.monotonic_ns,
                               UINT64_MAX, &process) &&
           !process.has_service && !process.is_paused && process.wants_waits;
}

/* Returns whether one of them needed it the time before too. Any process is without a region for a
 * moment, as it starts and ends. */
static bool lacking_update(struct family *family)
{
    g_autoptr(GHashTable) before = family->lacking;
    family->lacking = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) processes = process_tree_list(family->tree);
    bool has_lasted = false;
    for (guint i = 0; i < processes->len; i++) {
        pid_t pid = ((struct tree_process *)processes->pdata[i])->pid;
        held_region_consider(family, pid);
        if (!needs_outside(family, pid))
            continue;
        g_hash_table_add(family->lacking, GINT_TO_POINTER(pid));
        has_lasted |= g_hash_table_contains(before, GINT_TO_POINTER(pid));
    }
    return has_lasted;
}

static bool is_bare(const struct family *family, pid_t pid)
{
    for (guint i = 0; i < family->bare_pids->len; i++)
        if (g_array_index(family->bare_pids, pid_t, i) == pid)
            return true;
    return false;
}

/* The outside recorder finds their descendants itself. */
static GArray *roots_list(const struct family *family)
{
    GArray *pids = g_array_new(false, false, sizeof(pid_t));
    g_autoptr(GPtrArray) processes = process_tree_list(family->tree);
    for (guint i = 0; i < processes->len; i++) {
        const struct tree_process *process = processes->pdata[i];
        if (family->options.ignores_descendants || is_bare(family, process->pid) ||
            !process_tree_find(family->tree, process->parent_pid))
            g_array_append_val(pids, process->pid);
    }
    return pids;
}

/* A refusal is an error only if a process that was named has nothing else to give. */
static bool outside_engage(struct family *family, bool is_dump, GError **error)
{
    g_autoptr(GArray) roots = roots_list(family);
    const pid_t *pids = (const pid_t *)(void *)roots->data;
    struct outside_options options = {.settings = family->options.settings,
                                      .sink = family->sink,
                                      .inside = family->inside,
                                      .ignores_descendants = family->options.ignores_descendants};
    g_autoptr(GError) refusal = NULL;
    if (roots->len == 0)
        return family->bare_pids->len == 0 || fail(error, "%s has ended", family->head.name);
    if (is_dump)
        outside_dump(pids, roots->len, &options, &refusal);
    else
        family->outside = outside_start(pids, roots->len, &options, &refusal);
    if (!refusal)
        return true;
    if (family->bare_pids->len > 0)
        return fail(error, "%s", refusal->message);
    family->notice = g_strdup_printf(
        "Processes without a region, and the waits of those without a service thread, are "
        "missing: %s.",
        refusal->message);
    for (guint i = 0; i < family->members->len; i++) {
        const struct member *member = family->members->pdata[i];
        if (member->consumer)
            consumer_add_notice(member->consumer, family->notice);
    }
    return true;
}

/* Following. */

static bool start(struct family *family, uint64_t last_ns, struct chunk_sink sink, bool is_dump,
                  GError **error)
{
    lacking_update(family);
    family->sink = sink;
    family->is_followed = true;
    for (guint i = 0; i < family->members->len; i++) {
        struct member *member = family->members->pdata[i];
        member->consumer =
            target_follow(&member->target, last_ns, sink, member->is_named ? error : NULL);
        if (!member->consumer && member->is_named)
            return false;
    }
    bool is_needed = family->options.wants_outside || family->bare_pids->len > 0 ||
                     g_hash_table_size(family->lacking) > 0;
    return !is_needed || outside_engage(family, is_dump, error);
}

bool family_follow(struct family *family, uint64_t last_ns, struct chunk_sink sink, GError **error)
{
    present_regions_find(family); /* after a delay, there can be others */
    return start(family, last_ns, sink, false, error);
}

bool family_dump(struct family *family, uint64_t last_ns, struct chunk_sink sink, GError **error)
{
    bool is_started = start(family, last_ns, sink, true, error);
    family_finish(family);
    return is_started;
}

static void scan_if_due(struct family *family)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (now_ns < family->next_scan_ns)
        return;
    if (family->outside || family->notice) {
        process_tree_prune(family->tree); /* PIDs are used again */
        family->next_scan_ns = now_ns + MAX_SCAN_INTERVAL_NS;
        return;
    }
    uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    process_tree_scan(family->tree);
    bool is_needed = lacking_update(family);
    uint64_t interval_ns = SCAN_COST_FACTOR * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
    family->next_scan_ns = now_ns + CLAMP(interval_ns, MIN_SCAN_INTERVAL_NS, MAX_SCAN_INTERVAL_NS);
    if (is_needed)
        outside_engage(family, false, NULL);
}

uint64_t family_poll(struct family *family)
{
    /* Regions first, or both halves would keep the samples of a new process. */
    new_regions_find(family);
    scan_if_due(family);
    int64_t pause_ns = family->outside ? outside_poll(family->outside) : MAX_POLL_NS;
    for (guint i = family->members->len; i-- > 0;)
        if (((struct member *)family->members->pdata[i])->has_ended)
            member_remove(family, i);
    return (uint64_t)CLAMP(pause_ns, 0, MAX_POLL_NS);
}

uint64_t family_drain(struct family *family)
{
    uint64_t pause_ns = MAX_POLL_NS;
    for (guint i = 0; i < family->members->len; i++) {
        const struct member *member = family->members->pdata[i];
        if (member->consumer)
            consumer_poll(member->consumer);
        pause_ns = MIN(pause_ns, target_poll_ns(&member->target));
    }
    return pause_ns;
}

void family_flush_regions(struct family *family)
{
    for (guint i = 0; i < family->members->len; i++) {
        struct member *member = family->members->pdata[i];
        if (member->consumer && !target_flush(&member->target, member->consumer)) {
            g_clear_pointer(&member->consumer, consumer_destroy);
            member->has_ended = true;
        }
    }
}

void family_flush(struct family *family)
{
    family_flush_regions(family);
    if (family->outside)
        outside_flush(family->outside);
}

void family_finish(struct family *family)
{
    g_clear_pointer(&family->outside, outside_finish);
    family_flush_regions(family);
    for (guint i = 0; i < family->members->len; i++)
        g_clear_pointer(&((struct member *)family->members->pdata[i])->consumer, consumer_destroy);
}
