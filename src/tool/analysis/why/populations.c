/* Counts instances by name and executable.
 *
 * Memory is bounded: of each population only the slowest instances and a uniform random sample
 * ("drawn") are kept. The random seed is fixed, so a recording always gives the same answer.
 */
#include "tool/analysis/why/populations.h"

#include "tool/analysis/order.h"
#include "tool/recording/read/recording.h"
#include "tool/util/text.h"

/* Instances that are kept, of one name and of all names together. */
enum {
    SLOWEST_MAX = 10000,
    DRAWN_MAX = 40000,
    SLOWEST_OF_ALL = 150000,
    DRAWN_OF_ALL = 450000,
    KEPT_MIN = 16,
    /* A name's further programs each take a part of what is left of one more allowance. */
    DRAWN_OF_FURTHER = 240000,
    FURTHER_PARTS = 8,
    PROGRAMS_MAX = 64, /* of one name; this and the next are far beyond any real recording */
    FURTHER_MAX = 4096,
};

struct counting {
    struct population seen; /* `slowest` is a heap, with the fastest of them on top */
    int64_t floor_ns;       /* what an instance must exceed to join the heap */
    uint64_t next_drawn;
    uint32_t stride; /* one instance in this many is drawn */
    guint slowest_max;
    guint drawn_max;
    struct counting *next; /* of the same name in another program */
};

struct name_count {
    const struct process *process; /* of the last instance that was asked about */
    struct counting *current;      /* of that process */
    struct counting *first;
    bool is_asked;
    bool was_passed_over; /* it has instances that the question is not about */
};

struct population_scan {
    const struct why_question *question;
    char *name; /* without blanks around it; NULL for any */
    GStringChunk *texts;
    struct name_count *by_name;  /* by name index */
    struct name_count made_name; /* of markers that got the asked name at run time */
    GPtrArray *countings;
    guint names; /* that are asked about */
    guint further_count;
    guint further_left; /* of DRAWN_OF_FURTHER */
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

static void keep_slow(struct counting *counting, const struct why_instance *instance)
{
    GArray *heap = counting->seen.slowest;
    if (heap->len == counting->slowest_max) {
        heap_replace_top(heap, instance);
    } else {
        g_array_append_vals(heap, instance, 1);
        if (heap->len < counting->slowest_max)
            return;
        g_array_sort(heap, compare_fastest_first);
    }
    counting->floor_ns = instances_of(heap)->duration_ns;
}

/* Strides and evictions are random, to avoid aliasing with a periodic workload. */
static void keep_drawn(struct population_scan *scan, struct counting *counting,
                       const struct why_instance *instance)
{
    GArray *drawn = counting->seen.drawn;
    g_array_append_vals(drawn, instance, 1);
    if (drawn->len > counting->drawn_max) {
        for (guint i = drawn->len; i-- > 0;) {
            if (g_rand_boolean(scan->random))
                g_array_remove_index_fast(drawn, i);
        }
        counting->stride *= 2;
    }
    counting->next_drawn =
        counting->seen.count + 1 + g_rand_int(scan->random) % (2 * counting->stride - 1);
}

static void keep_instance(struct population_scan *scan, struct counting *counting,
                          const struct why_instance *instance)
{
    struct population *seen = &counting->seen;
    if (!seen->site) {
        seen->site = instance->site;
        seen->name = seen->name ?: instance->site->name;
    }
    seen->first_ns = MIN(seen->first_ns, instance->start_ns);
    seen->max_ns = MAX(seen->max_ns, instance->duration_ns);
    const struct why_question *question = scan->question;
    if (instance->duration_ns > counting->floor_ns &&
        (question->criterion != WHY_CONTEXT || instance->context == question->context))
        keep_slow(counting, instance);
    if (seen->count >= counting->next_drawn && !instance->is_open)
        keep_drawn(scan, counting, instance);
}

/* Returns whether the instance may be one to keep. */
static inline bool count_instance(struct counting *counting, int64_t duration_ns)
{
    return ++counting->seen.count >= counting->next_drawn || duration_ns > counting->floor_ns;
}

/* Out of line, so that the many zones that are only counted need no stack frame. */
static __attribute__((noinline)) void
keep_zone(struct population_scan *scan, struct counting *counting, const struct zone_event *zone)
{
    keep_instance(scan, counting,
                  &(struct why_instance){.thread = zone->thread,
                                         .site = zone->site,
                                         .start_ns = zone->start_ns,
                                         .duration_ns = zone->duration_ns,
                                         .context = zone->context,
                                         .is_open = zone->is_open});
}

static struct counting *counting_new(struct population_scan *scan, const struct process *process,
                                     bool is_further)
{
    guint drawn_max = CLAMP(DRAWN_OF_ALL / scan->names, KEPT_MIN, DRAWN_MAX);
    guint slowest_max = CLAMP(SLOWEST_OF_ALL / scan->names, KEPT_MIN, SLOWEST_MAX);
    if (is_further) {
        guint share = MIN(drawn_max, scan->further_left / FURTHER_PARTS);
        scan->further_left -= share;
        scan->further_count++;
        drawn_max = MAX(share, KEPT_MIN);
        slowest_max = CLAMP(share / 3, KEPT_MIN, slowest_max);
    }
    struct counting *counting = g_new(struct counting, 1);
    *counting = (struct counting){
        .seen = {.process = process,
                 .first_ns = INT64_MAX,
                 .slowest = g_array_new(false, false, sizeof(struct why_instance)),
                 .drawn = g_array_new(false, false, sizeof(struct why_instance))},
        .floor_ns = -1,
        .stride = 1,
        .slowest_max = slowest_max,
        .drawn_max = drawn_max};
    g_ptr_array_add(scan->countings, counting);
    return counting;
}

/* Makes the process's program the name's current one. Programs past the limits share the last. */
static void turn_to(struct population_scan *scan, struct name_count *name,
                    const struct process *process)
{
    struct counting **link = &name->first;
    for (int seen = 1; *link && !is_same_program((*link)->seen.process, process); seen++) {
        if (!(*link)->next && (seen == PROGRAMS_MAX || scan->further_count == FURTHER_MAX))
            break;
        link = &(*link)->next;
    }
    if (!*link)
        *link = counting_new(scan, process, link != &name->first);
    name->process = process;
    name->current = *link;
}

static __attribute__((noinline)) void add_zone_of_other_process(struct population_scan *scan,
                                                                struct name_count *name,
                                                                const struct zone_event *zone)
{
    turn_to(scan, name, zone->thread->process);
    if (count_instance(name->current, zone->duration_ns))
        keep_zone(scan, name->current, zone);
}

static void add_zone(void *state, const struct zone_event *zone)
{
    struct population_scan *scan = state;
    struct name_count *name = &scan->by_name[zone->site->name_index];
    if (!name->is_asked)
        name->was_passed_over = true;
    else if (name->process != zone->thread->process)
        add_zone_of_other_process(scan, name, zone);
    else if (count_instance(name->current, zone->duration_ns))
        keep_zone(scan, name->current, zone);
}

/* NULL if the question is not about this marker. Tacho's own waits count only if asked for. */
static struct counting *counting_of(struct population_scan *scan, const struct marker_event *marker)
{
    struct name_count *name = &scan->by_name[marker->site->name_index];
    enum why_subject subject = why_subject_of(marker);
    if (!name->is_asked || (!scan->name && subject == SUBJECT_WAIT)) {
        name->was_passed_over = true;
        if (!scan->name || marker->name == marker->site->name ||
            g_ascii_strcasecmp(marker->name, scan->name) != 0)
            return NULL;
        name = &scan->made_name;
    }
    if (name->process != marker->thread->process)
        turn_to(scan, name, marker->thread->process);
    name->current->seen.subject = subject;
    if (name == &scan->made_name)
        name->current->seen.name = g_string_chunk_insert_const(scan->texts, marker->name);
    return name->current;
}

static void add_marker(void *state, const struct marker_event *marker)
{
    if (marker->phase != MARKER_INTERVAL && marker->phase != MARKER_UNENDED)
        return;
    struct counting *counting = counting_of(state, marker);
    if (counting && count_instance(counting, marker->duration_ns))
        keep_instance(state, counting,
                      &(struct why_instance){.thread = marker->thread,
                                             .site = marker->site,
                                             .start_ns = marker->start_ns,
                                             .duration_ns = marker->duration_ns,
                                             .context = marker->context,
                                             .is_open = marker->phase == MARKER_UNENDED});
}

/* A name that is written exactly hides those that differ from it in case. Returns how many fit. */
static guint mark_asked(struct population_scan *scan, const GPtrArray *sites)
{
    bool has_exact = false;
    for (guint i = 0; scan->name && i < sites->len; i++)
        has_exact |= g_str_equal(((struct site *)sites->pdata[i])->name, scan->question->name);
    guint names = 0;
    for (guint i = 0; i < sites->len; i++) {
        const struct site *site = sites->pdata[i];
        bool fits = has_exact ? g_str_equal(site->name, scan->question->name)
                              : !scan->name || g_ascii_strcasecmp(site->name, scan->name) == 0;
        names += fits && !scan->by_name[site->name_index].is_asked;
        scan->by_name[site->name_index].is_asked = fits;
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
    g_array_sort(seen->slowest, compare_slowest_first);
    g_array_sort(seen->drawn, compare_fastest_first);
    g_ptr_array_add(populations, g_memdup2(seen, sizeof *seen));
}

static bool has_totals(const struct population_scan *scan, const struct recording *recording)
{
    for (guint i = 0; i < recording->totals->len; i++) {
        const struct site *site = ((struct site_total *)recording->totals->pdata[i])->site;
        if (site->kind != SITE_MARKER && scan->by_name[site->name_index].is_asked)
            return true;
    }
    return false;
}

static bool refuse_unnamed(const char *where, GPtrArray *waits, GError **error)
{
    static const char ADVICE[] =
        "`tacho report --wall` says who waits for whom, and "
        "TACHO_ZONE(\"request\") marks a unit of work. Requests and loops are recorded under "
        "`tacho run` and `tacho exec`, and not by attaching";
    if (waits->len == 0)
        return fail(error, "%s has no zone, interval marker or event loop to compare; %s", where,
                    ADVICE);
    const char *example = waits->pdata[0];
    g_autofree char *list = names_list(waits);
    return fail(error,
                "%s has no zones, socket requests or event loop to compare, only the built-in "
                "markers %s; name one to explain it, as in `tacho why FILE %s`. %s",
                where, list, example, ADVICE);
}

static bool refuse(const struct population_scan *scan, const struct recording *recording,
                   const struct scope *scope, GError **error)
{
    const char *where = scope->filter.threads || scope_has_window(scope) ? "what the filters keep"
                                                                         : "the recording";
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (guint i = 0; i < recording->sites->len; i++) {
        const struct site *site = recording->sites->pdata[i];
        if (scan->by_name[site->name_index].was_passed_over)
            g_ptr_array_add(names, (char *)site->name);
    }
    if (!scan->name)
        return refuse_unnamed(where, names, error);
    if (has_totals(scan, recording))
        return fail(error,
                    "%s has only totals of '%s', and no single calls; they need a TACHO_ZONE, and "
                    "a threshold that some of them pass",
                    where, scan->name);
    g_autofree char *list = names_list(names);
    return fail(error, "%s has no zone or interval marker '%s'%s%s", where, scan->name,
                names->len > 0 ? "; choose from " : ", nor any other", list);
}

GPtrArray *populations_read(struct recording *recording, const struct scope *scope,
                            const struct why_question *question, GStringChunk *texts,
                            GError **error)
{
    g_autofree char *name = question->name ? g_strstrip(g_strdup(question->name)) : NULL;
    g_autofree struct name_count *by_name = g_new0(struct name_count, recording->sites->len);
    g_autoptr(GPtrArray) countings = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct population_scan scan = {.question = question,
                                   .name = name,
                                   .texts = texts,
                                   .by_name = by_name,
                                   .countings = countings,
                                   .further_left = DRAWN_OF_FURTHER,
                                   .random = random};
    scan.names = mark_asked(&scan, recording->sites) ?: 1;

    struct visitor visitor = {
        .state = &scan, .zone = add_zone, .marker = add_marker, .sight = SIGHT_RECORDED};
    bool is_read = recording_read(recording, &scope->filter, &visitor, error);
    g_autoptr(GPtrArray) populations = g_ptr_array_new_with_free_func(population_free);
    for (guint i = 0; i < countings->len; i++)
        publish(populations, &((struct counting *)countings->pdata[i])->seen);
    if (!is_read || (populations->len == 0 && !refuse(&scan, recording, scope, error)))
        return NULL;
    return g_steal_pointer(&populations);
}
