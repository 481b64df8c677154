/* Nothing in a region is trusted: offsets go through common/region/view.h, and what decides a
 * lookup is copied when the region is added.
 */
#include "tool/capture/outside/inside.h"

#include "common/region/view.h"
#include "common/settings/settings.h"
#include "tool/capture/outside/proc_files.h"

#include <glib.h>
#include <unistd.h>

struct known_region {
    struct region_view view;
    uint64_t id;
    uint64_t pid_namespace; /* 0 for the caller's own */
    uint64_t started_ns;
    uint64_t address;
    pid_t own_pid;
    pid_t pid; /* the caller's; 0 until it is known */

    bool has_settings;
    uint64_t settings_count;
    struct inside_process process; /* as of that count */
    GHashTable *slots;             /* by tid, as of the last search */
};

struct inside {
    uint64_t pid_namespace;
    GHashTable *regions; /* by header */
    GHashTable *by_id;
    GHashTable *by_pid;  /* of GPtrArray, since a process has a region for each image */
    GPtrArray *unplaced; /* in other PID namespaces, with no `pid` so far */
};

static void known_free(void *pointer)
{
    struct known_region *known = pointer;
    g_hash_table_unref(known->slots);
    g_free(known);
}

struct inside *inside_new(void)
{
    struct inside *inside = g_new(struct inside, 1);
    *inside = (struct inside){
        .pid_namespace = proc_pid_namespace(getpid()),
        .regions = g_hash_table_new_full(NULL, NULL, NULL, known_free),
        .by_id = g_hash_table_new(g_int64_hash, g_int64_equal),
        .by_pid = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
        .unplaced = g_ptr_array_new(),
    };
    return inside;
}

void inside_free(struct inside *inside)
{
    if (!inside)
        return;
    g_ptr_array_unref(inside->unplaced);
    g_hash_table_unref(inside->by_pid);
    g_hash_table_unref(inside->by_id);
    g_hash_table_unref(inside->regions);
    g_free(inside);
}

static void known_place(struct inside *inside, struct known_region *known, pid_t pid)
{
    known->pid = pid;
    GPtrArray *images = g_hash_table_lookup(inside->by_pid, GINT_TO_POINTER(pid));
    if (!images)
        g_hash_table_insert(inside->by_pid, GINT_TO_POINTER(pid), images = g_ptr_array_new());
    g_ptr_array_add(images, known);
}

void inside_add(struct inside *inside, const struct region_header *region, size_t size_bytes)
{
    struct region_view view;
    if (g_hash_table_contains(inside->regions, region) || !view_init(&view, region, size_bytes))
        return;
    const struct process_identity *identity = &region->identity;
    struct known_region *known = g_new(struct known_region, 1);
    *known = (struct known_region){
        .view = view,
        .id = identity->region_id,
        .pid_namespace = identity->pid_namespace,
        .started_ns = identity->started.monotonic_ns,
        .address = region->address,
        .own_pid = (pid_t)identity->pid,
        .slots = g_hash_table_new(NULL, NULL),
    };
    g_hash_table_insert(inside->regions, (void *)region, known);
    g_hash_table_replace(inside->by_id, &known->id, known);
    if (known->pid_namespace == 0 || known->pid_namespace == inside->pid_namespace)
        known_place(inside, known, known->own_pid);
    else
        g_ptr_array_add(inside->unplaced, known);
}

void inside_remove(struct inside *inside, const struct region_header *region)
{
    struct known_region *known = g_hash_table_lookup(inside->regions, region);
    if (!known)
        return;
    if (g_hash_table_lookup(inside->by_id, &known->id) == known)
        g_hash_table_remove(inside->by_id, &known->id);
    g_ptr_array_remove_fast(inside->unplaced, known);
    GPtrArray *images = g_hash_table_lookup(inside->by_pid, GINT_TO_POINTER(known->pid));
    if (images && g_ptr_array_remove_fast(images, known) && images->len == 0)
        g_hash_table_remove(inside->by_pid, GINT_TO_POINTER(known->pid));
    g_hash_table_remove(inside->regions, region);
}

static void unplaced_match(struct inside *inside, pid_t pid)
{
    if (inside->unplaced->len == 0)
        return;
    uint64_t pid_namespace = proc_pid_namespace(pid);
    if (pid_namespace == 0 || pid_namespace == inside->pid_namespace)
        return;
    pid_t own_pid = proc_own_tid(pid, pid);
    for (guint i = inside->unplaced->len; i-- > 0;) {
        const struct known_region *known = inside->unplaced->pdata[i];
        if (known->pid_namespace == pid_namespace && known->own_pid == own_pid)
            known_place(inside, g_ptr_array_steal_index_fast(inside->unplaced, i), pid);
    }
}

/* No process publishes file=, and a damaged region must not make its reader open one. */
static bool names_file(const char *text)
{
    for (struct settings_item item; settings_item_next(&text, &item);)
        if (g_ascii_strcasecmp(item.key, "file") == 0)
            return true;
    return false;
}

static void settings_refresh(struct known_region *known)
{
    const struct region_header *region = known->view.header;
    if (known->has_settings && known->settings_count == atomic_load(&region->settings_count))
        return;
    char text[REGION_SETTINGS_BYTES];
    known->settings_count =
        view_copy_newest(&region->settings_count, region->settings, text, sizeof text);
    known->has_settings = true;
    text[sizeof text - 1] = '\0';

    /* What comes before a key of a later version still holds. */
    g_autofree struct settings *settings = g_new(struct settings, 1);
    char problem[SETTINGS_ERROR_BYTES];
    settings_init(settings);
    if (!names_file(text))
        (void)settings_parse(settings, text, problem);
    known->process = (struct inside_process){
        .region_id = known->id,
        .is_paused = !settings->on || settings->paused || settings->totals_only,
        .wants_waits = settings->wall && settings->rate_hz != 0,
        .usage_ns = settings->usage_ns,
        .rate_hz = settings->rate_hz,
        .stack_depth = settings->stack_depth,
    };
}

static bool has_service(const struct region_header *region)
{
    return atomic_load(&region->mailbox.is_served) != 0;
}

bool inside_find_process(struct inside *inside, pid_t pid, uint64_t from_ns, uint64_t to_ns,
                         struct inside_process *process)
{
    unplaced_match(inside, pid);
    const GPtrArray *images = g_hash_table_lookup(inside->by_pid, GINT_TO_POINTER(pid));
    struct known_region *newest = NULL;
    for (guint i = 0; images && i < images->len; i++) {
        struct known_region *known = images->pdata[i];
        if (known->started_ns >= from_ns && known->started_ns <= to_ns &&
            (!newest || known->started_ns > newest->started_ns))
            newest = known;
    }
    if (!newest)
        return false;
    settings_refresh(newest);
    *process = newest->process;
    const struct region_header *region = newest->view.header;
    process->has_service = has_service(region);
    process->has_whole_ticks = atomic_load(&region->supervision.has_whole_ticks) != 0;
    if (atomic_load(&region->ending) == ENDING_EXEC)
        process->replaced_program = region->identity.executable;
    return true;
}

struct slot_owner {
    uint64_t id;
    pid_t tid;
};

static struct slot_owner slot_owner(const struct slot *slot)
{
    struct thread_identity identity;
    view_copy_newest(&slot->identity_count, slot->identity, &identity, sizeof identity);
    return (struct slot_owner){identity.id, (pid_t)identity.tid};
}

/* Of two threads that had one tid, the later has the higher id. */
static void slots_search(struct known_region *known)
{
    g_hash_table_remove_all(known->slots);
    struct slot_walk walk = slot_walk_begin(&known->view);
    for (const struct slot *slot; (slot = slot_walk_next(&walk));) {
        struct slot_owner owner = slot_owner(slot);
        const struct slot *other = g_hash_table_lookup(known->slots, GINT_TO_POINTER(owner.tid));
        if (owner.id != 0 && (!other || slot_owner(other).id < owner.id))
            g_hash_table_insert(known->slots, GINT_TO_POINTER(owner.tid), (void *)slot);
    }
}

static const struct slot *slot_find(struct known_region *known, pid_t tid)
{
    const struct slot *slot = g_hash_table_lookup(known->slots, GINT_TO_POINTER(tid));
    if (slot && slot_owner(slot).tid == tid && atomic_load(&slot->end_ticks) == 0)
        return slot;
    slots_search(known);
    return g_hash_table_lookup(known->slots, GINT_TO_POINTER(tid));
}

static void zones_copy(const struct region_view *view, uint64_t offset,
                       struct inside_thread *thread)
{
    const struct zone_stack *stack =
        offset <= UINT32_MAX ? view_at(view, &view->pool, offset, sizeof *stack) : NULL;
    if (!stack)
        return;
    thread->is_excluded |= atomic_load(&stack->is_hidden) != 0;
    thread->context = atomic_load(&stack->context);
    uint32_t depth = atomic_load(&stack->depth);
    depth = MIN(depth, THREAD_ZONE_DEPTH);
    if (!view_at(view, &view->pool, offset, sizeof *stack + depth * sizeof *stack->zones))
        return;
    for (uint32_t i = 0; i < depth; i++)
        thread->zones[i] = (struct inside_zone){atomic_load(&stack->zones[i].site),
                                                atomic_load(&stack->zones[i].sp)};
    thread->zone_count = depth;
}

/* An older region does not say how much its own sampler has covered, so all is left to that. */
static void older_thread_read(const struct known_region *known, const struct slot *slot,
                              struct inside_thread *thread)
{
    thread->sampled_from_ns = known->started_ns;
    thread->sampled_ns = INT64_MAX / 2;
    zones_copy(&known->view, view_read_once(&slot->zone_stack), thread);
}

static bool ended_thread_read(const struct known_region *known, pid_t tid,
                              struct inside_thread *thread)
{
    const struct supervision *supervision = &known->view.header->supervision;
    uint32_t entry = atomic_load(&supervision->ended[(uint32_t)tid % SUPERVISION_ENDED_COUNT]);
    if (entry >> 16 != supervision_ended_tag((uint32_t)tid))
        return false;
    *thread = (struct inside_thread){.is_leaving = true,
                                     .sampled_from_ns = known->started_ns,
                                     .sampled_ns = (uint64_t)(entry & UINT16_MAX) *
                                                   SUPERVISION_ENDED_UNIT_NS};
    return true;
}

bool inside_find_thread(struct inside *inside, uint64_t region_id, pid_t tid,
                        struct inside_thread *thread)
{
    struct known_region *known = g_hash_table_lookup(inside->by_id, &region_id);
    const struct slot *slot = known ? slot_find(known, tid) : NULL;
    if (!slot)
        return known && ended_thread_read(known, tid, thread);
    *thread = (struct inside_thread){.id = slot_owner(slot).id};
    if (known->address == 0) {
        older_thread_read(known, slot, thread);
        return true;
    }
    const struct slot_sampling *sampling = &slot->sampling;
    uint64_t from_ns = atomic_load(&sampling->from_ns);
    thread->sampled_from_ns = from_ns != 0 ? from_ns : UINT64_MAX;
    thread->sampled_ns = atomic_load(&sampling->sampled_ns);
    thread->is_excluded = atomic_load(&sampling->is_filtered) != 0;
    thread->is_leaving = atomic_load(&slot->end_ticks) != 0 || atomic_load(&sampling->ends_process);
    thread->has_totals = atomic_load(&slot->totals.pages[0]) != 0;
    thread->fiber_id = atomic_load(&sampling->fiber_id);
    zones_copy(&known->view, atomic_load(&sampling->zones_address) - known->address, thread);
    return true;
}
