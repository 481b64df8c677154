#include "tool/analysis/why/population.h"

#include "tool/analysis/order.h"
#include "tool/analysis/timed_calls.h"
#include "tool/util/text.h"

/* Instances that are kept, of one name and of all names together. */
enum {
    SLOWEST_MAX = 10000,
    DRAWN_MAX = 40000,
    SLOWEST_OF_ALL = 150000,
    DRAWN_OF_ALL = 450000,
    KEPT_MIN = 16,
};

struct counting {
    struct population seen; /* `slowest` is a heap, with the fastest of them on top */
    int64_t floor_ns;       /* what an instance must exceed to join the heap */
    uint64_t next_drawn;
    uint32_t stride; /* one instance in this many is drawn */
};

struct census {
    const struct why_question *question;
    char *name; /* without blanks around it; NULL for any */
    GStringChunk *texts;
    bool *is_asked;            /* by name index */
    struct counting *by_name;  /* likewise */
    struct counting made_name; /* of markers that got the asked name at run time */
    guint slowest_max;
    guint drawn_max;
    GRand *random;
};

static struct why_instance *instances_of(const GArray *array)
{
    return (struct why_instance *)array->data;
}

static int compare_fastest_first(const void *left, const void *right)
{
    return order_ascending(((const struct why_instance *)left)->duration_ns,
                           ((const struct why_instance *)right)->duration_ns);
}

static int compare_slowest_first(const void *left, const void *right)
{
    return -compare_fastest_first(left, right);
}

static void heap_replace_top(GArray *array, const struct why_instance *instance)
{
    struct why_instance *heap = instances_of(array);
    guint at = 0;
    for (guint child; (child = 2 * at + 1) < array->len; at = child) {
        child += child + 1 < array->len && heap[child + 1].duration_ns < heap[child].duration_ns;
        if (heap[child].duration_ns >= instance->duration_ns)
            break;
        heap[at] = heap[child];
    }
    heap[at] = *instance;
}

static void keep_slow(const struct census *census, struct counting *counting,
                      const struct why_instance *instance)
{
    GArray *heap = counting->seen.slowest;
    if (heap->len == census->slowest_max) {
        heap_replace_top(heap, instance);
    } else {
        g_array_append_vals(heap, instance, 1);
        if (heap->len < census->slowest_max)
            return;
        g_array_sort(heap, compare_fastest_first);
    }
    counting->floor_ns = instances_of(heap)->duration_ns;
}

/* Steps and drops are random, so that they cannot lock to a rhythm of the program's. */
static void keep_drawn(struct census *census, struct counting *counting,
                       const struct why_instance *instance)
{
    GArray *drawn = counting->seen.drawn;
    g_array_append_vals(drawn, instance, 1);
    if (drawn->len > census->drawn_max) {
        for (guint i = drawn->len; i-- > 0;) {
            if (g_rand_boolean(census->random))
                g_array_remove_index_fast(drawn, i);
        }
        counting->stride *= 2;
    }
    counting->next_drawn =
        counting->seen.count + 1 + g_rand_int(census->random) % (2 * counting->stride - 1);
}

static void keep(struct census *census, struct counting *counting,
                 const struct why_instance *instance)
{
    struct population *seen = &counting->seen;
    if (!seen->site) {
        seen->site = instance->site;
        seen->name = seen->name ?: instance->site->name;
        seen->slowest = g_array_new(false, false, sizeof *instance);
        seen->drawn = g_array_new(false, false, sizeof *instance);
        counting->floor_ns = -1;
        counting->stride = 1;
    }
    seen->max_ns = MAX(seen->max_ns, instance->duration_ns);
    const struct why_question *question = census->question;
    if (instance->duration_ns > counting->floor_ns &&
        (question->criterion != WHY_CONTEXT || instance->context == question->context))
        keep_slow(census, counting, instance);
    if (seen->count >= counting->next_drawn && !instance->is_open)
        keep_drawn(census, counting, instance);
}

/* Returns whether the instance may be one to keep. */
static inline bool count(struct counting *counting, int64_t duration_ns)
{
    return ++counting->seen.count >= counting->next_drawn || duration_ns > counting->floor_ns;
}

/* Out of line, so that the many zones that are only counted need no stack frame. */
static __attribute__((noinline)) void keep_zone(struct census *census, struct counting *counting,
                                                const struct zone_event *zone)
{
    keep(census, counting,
         &(struct why_instance){.thread = zone->thread,
                                .site = zone->site,
                                .start_ns = zone->start_ns,
                                .duration_ns = zone->duration_ns,
                                .context = zone->context,
                                .is_open = zone->is_open});
}

static void add_zone(void *state, const struct zone_event *zone)
{
    struct census *census = state;
    struct counting *counting = &census->by_name[zone->site->name_index];
    if (!census->is_asked[zone->site->name_index])
        counting->seen.count++;
    else if (count(counting, zone->duration_ns))
        keep_zone(census, counting, zone);
}

/* NULL if the question is not about this marker. Of Tacho's own, only loop.busy is a piece of work;
 * the others count if they are asked for. */
static struct counting *counting_of(struct census *census, const struct marker_event *marker)
{
    struct counting *counting = &census->by_name[marker->site->name_index];
    enum call_kind kind;
    if (call_kind_of(marker, &kind)) {
        counting->seen.is_event_loop = kind == CALL_LOOP_BUSY;
        if (!census->name && kind != CALL_LOOP_BUSY)
            return NULL;
    }
    if (census->is_asked[marker->site->name_index])
        return counting;
    counting->seen.count++;
    if (marker->name == marker->site->name || g_ascii_strcasecmp(marker->name, census->name) != 0)
        return NULL;
    census->made_name.seen.name = g_string_chunk_insert_const(census->texts, marker->name);
    return &census->made_name;
}

static void add_marker(void *state, const struct marker_event *marker)
{
    if (marker->phase != MARKER_INTERVAL && marker->phase != MARKER_UNENDED)
        return;
    struct counting *counting = counting_of(state, marker);
    if (counting && count(counting, marker->duration_ns))
        keep(state, counting,
             &(struct why_instance){.thread = marker->thread,
                                    .site = marker->site,
                                    .start_ns = marker->start_ns,
                                    .duration_ns = marker->duration_ns,
                                    .context = marker->context,
                                    .is_open = marker->phase == MARKER_UNENDED});
}

/* A name that is written exactly hides those that differ from it in case. Returns how many fit. */
static guint mark_asked(struct census *census, const GPtrArray *sites)
{
    bool has_exact = false;
    for (guint i = 0; census->name && i < sites->len; i++)
        has_exact |= g_str_equal(((struct site *)sites->pdata[i])->name, census->question->name);
    guint names = 0;
    for (guint i = 0; i < sites->len; i++) {
        const struct site *site = sites->pdata[i];
        bool fits = has_exact ? g_str_equal(site->name, census->question->name)
                              : !census->name || g_ascii_strcasecmp(site->name, census->name) == 0;
        names += fits && !census->is_asked[site->name_index];
        census->is_asked[site->name_index] = fits;
    }
    return names;
}

static void population_free(void *pointer)
{
    struct population *population = pointer;
    g_array_unref(population->slowest);
    g_array_unref(population->drawn);
    g_free(population);
}

static void publish(GPtrArray *populations, const struct population *seen)
{
    if (!seen->site)
        return;
    g_array_sort(seen->slowest, compare_slowest_first);
    g_array_sort(seen->drawn, compare_fastest_first);
    g_ptr_array_add(populations, g_memdup2(seen, sizeof *seen));
}

static bool has_totals(const struct census *census, const struct recording *recording)
{
    for (guint i = 0; i < recording->totals->len; i++) {
        const struct site *site = ((struct site_total *)recording->totals->pdata[i])->site;
        if (site->kind != SITE_MARKER && census->is_asked[site->name_index])
            return true;
    }
    return false;
}

static bool refuse(const struct census *census, const struct recording *recording,
                   const struct scope *scope, GError **error)
{
    const char *where = scope->filter.threads || scope_has_window(scope) ? "what the filters keep"
                                                                         : "the recording";
    if (!census->name)
        return fail(error,
                    "%s has no zone, interval marker or event loop to compare; put "
                    "TACHO_ZONE(\"request\") around a unit of work, or see `tacho report --wall`",
                    where);
    if (has_totals(census, recording))
        return fail(error,
                    "%s has only totals of '%s', and no single calls; they need a TACHO_ZONE, and "
                    "a threshold that some of them pass",
                    where, census->name);
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (guint i = 0; i < recording->sites->len; i++) {
        const struct site *site = recording->sites->pdata[i];
        if (census->by_name[site->name_index].seen.count > 0)
            g_ptr_array_add(names, (char *)site->name);
    }
    g_autofree char *list = names_list(names);
    return fail(error, "%s has no zone or interval marker '%s'%s%s", where, census->name,
                names->len > 0 ? "; choose from " : ", nor any other", list);
}

GPtrArray *census_take(struct recording *recording, const struct scope *scope,
                       const struct why_question *question, GStringChunk *texts, GError **error)
{
    guint site_count = recording->sites->len;
    g_autofree char *name = question->name ? g_strstrip(g_strdup(question->name)) : NULL;
    g_autofree bool *is_asked = g_new0(bool, site_count);
    g_autofree struct counting *by_name = g_new0(struct counting, site_count);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct census census = {question, name, texts, is_asked, by_name, .random = random};
    guint names = mark_asked(&census, recording->sites) ?: 1;
    census.slowest_max = CLAMP(SLOWEST_OF_ALL / names, KEPT_MIN, SLOWEST_MAX);
    census.drawn_max = CLAMP(DRAWN_OF_ALL / names, KEPT_MIN, DRAWN_MAX);

    struct visitor visitor = {.state = &census, .zone = add_zone, .marker = add_marker};
    bool is_read = recording_read(recording, &scope->filter, &visitor, error);
    g_autoptr(GPtrArray) populations = g_ptr_array_new_with_free_func(population_free);
    for (guint i = 0; i < site_count; i++)
        publish(populations, &by_name[i].seen);
    publish(populations, &census.made_name.seen);
    if (!is_read || (populations->len == 0 && !refuse(&census, recording, scope, error)))
        return NULL;
    return g_steal_pointer(&populations);
}
