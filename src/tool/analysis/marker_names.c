/* The first names are summed as they come. Markers of later ones are sorted by name, so that each
 * can be summed whole and then compete for a row. */
#include "tool/analysis/marker_names.h"

#include "tool/analysis/order.h"
#include "tool/util/sorter.h"

enum {
    NAME_BYTES_MAX = 4 << 20, /* of all rows */
    SORTER_BYTES = 4 << 20,
};

struct late_marker {
    int64_t duration_ns;
    uint8_t phase;
    char name[];
};

static void row_free(void *row)
{
    histogram_clear(&((struct marker_stats *)row)->intervals_ns);
    g_free(row);
}

struct marker_names *marker_names_new(struct histogram_store *store, guint rows_max)
{
    struct marker_names *names = g_new(struct marker_names, 1);
    *names = (struct marker_names){
        .rows = g_ptr_array_new_with_free_func(row_free),
        .other = {.name = "(other)"},
        .store = store,
        .rows_max = rows_max,
        .by_name = g_hash_table_new(g_str_hash, g_str_equal),
    };
    return names;
}

void marker_names_free(struct marker_names *names)
{
    if (names->overflow)
        sorter_finish(names->overflow, NULL);
    g_hash_table_destroy(names->by_name);
    g_ptr_array_unref(names->rows);
    g_free(names);
}

/* Its name follows it. */
static struct marker_stats *row_new(const struct marker_names *names, const char *name)
{
    size_t bytes = strlen(name) + 1;
    struct marker_stats *row = g_malloc(sizeof *row + bytes);
    *row = (struct marker_stats){.name = memcpy(row + 1, name, bytes),
                                 .intervals_ns.store = names->store};
    return row;
}

static void row_keep(struct marker_names *names, struct marker_stats *row)
{
    g_ptr_array_add(names->rows, row);
    names->name_bytes += strlen(row->name);
}

static void row_count(struct marker_stats *row, enum marker_phase phase, int64_t duration_ns)
{
    row->count++;
    if (phase == MARKER_INTERVAL)
        histogram_add(&row->intervals_ns, (uint64_t)duration_ns);
    else if (phase != MARKER_INSTANT)
        row->unpaired_count++;
}

static int compare_late(const void *left, const void *right)
{
    return strcmp(((const struct late_marker *)left)->name,
                  ((const struct late_marker *)right)->name);
}

static void add_late(struct marker_names *names, const struct marker_event *marker)
{
    names->overflow = names->overflow ?: sorter_new(compare_late, SORTER_BYTES);
    size_t bytes = strlen(marker->name) + 1;
    struct late_marker *late =
        sorter_add(names->overflow, MAX(sizeof *late, offsetof(struct late_marker, name) + bytes));
    late->duration_ns = marker->phase == MARKER_INTERVAL ? marker->duration_ns : 0;
    late->phase = marker->phase;
    memcpy(late->name, marker->name, bytes);
}

void marker_names_add(struct marker_names *names, const struct marker_event *marker)
{
    names->unended_count += marker->phase == MARKER_UNENDED;
    struct marker_stats *row = g_hash_table_lookup(names->by_name, marker->name);
    if (!row && names->rows->len < names->rows_max && names->name_bytes < NAME_BYTES_MAX) {
        row = row_new(names, marker->name);
        row_keep(names, row);
        g_hash_table_insert(names->by_name, (char *)row->name, row);
    }
    if (row)
        row_count(row, marker->phase, marker->duration_ns);
    else
        add_late(names, marker);
}

static int compare_rows(const void *left, const void *right)
{
    const struct marker_stats *a = *(struct marker_stats *const *)left;
    const struct marker_stats *b = *(struct marker_stats *const *)right;
    return order_descending(a->count, b->count) ?: strcmp(a->name, b->name);
}

static void fold(struct marker_stats *other, const struct marker_stats *row)
{
    other->folded_names++;
    other->count += row->count;
    other->unpaired_count += row->unpaired_count;
    other->intervals_ns.count += row->intervals_ns.count;
    other->intervals_ns.sum += row->intervals_ns.sum;
    other->intervals_ns.max = MAX(other->intervals_ns.max, row->intervals_ns.max);
}

/* Sorts the rows and folds those past the limits. `cutoff` gets the first that went, if any did. */
static void trim(struct marker_names *names, struct marker_stats **cutoff)
{
    GPtrArray *rows = names->rows;
    g_ptr_array_sort(rows, compare_rows);
    while (rows->len > names->rows_max || names->name_bytes > NAME_BYTES_MAX) {
        g_clear_pointer(cutoff, row_free);
        *cutoff = g_ptr_array_steal_index(rows, rows->len - 1);
        names->name_bytes -= strlen((*cutoff)->name);
        fold(&names->other, *cutoff);
    }
}

static void compete(struct marker_names *names, struct marker_stats *row,
                    struct marker_stats **cutoff)
{
    if (*cutoff && compare_rows(&row, cutoff) > 0) {
        fold(&names->other, row);
        row_free(row);
        return;
    }
    row_keep(names, row);
    if (names->rows->len > names->rows_max / 4 * 5 || names->name_bytes > NAME_BYTES_MAX / 4 * 5)
        trim(names, cutoff);
}

bool marker_names_rank(struct marker_names *names, GError **error)
{
    g_hash_table_remove_all(names->by_name);
    if (!names->overflow) {
        g_ptr_array_sort(names->rows, compare_rows);
        return true;
    }
    struct marker_stats *cutoff = NULL;
    for (const struct late_marker *late = sorter_next(names->overflow); late;) {
        struct marker_stats *row = row_new(names, late->name);
        for (; late && g_str_equal(late->name, row->name); late = sorter_next(names->overflow))
            row_count(row, late->phase, late->duration_ns);
        compete(names, row, &cutoff);
    }
    trim(names, &cutoff);
    g_clear_pointer(&cutoff, row_free);
    return sorter_finish(g_steal_pointer(&names->overflow), error);
}
