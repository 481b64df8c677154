/* Ranges are sorted by start, outer before inner. A search takes the last one that starts early
 * enough and follows `outer` until one also ends late enough. */
#include "tool/symbols/ranges.h"

GArray *ranges_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct range));
}

void ranges_add(GArray *ranges, uint64_t start, uint64_t end, void *value)
{
    struct range range = {.start = start, .end = end, .value = value};
    if (start < end)
        g_array_append_val(ranges, range);
}

static int range_compare(const void *left, const void *right)
{
    const struct range *a = left;
    const struct range *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->end < b->end) - (a->end > b->end);
}

void ranges_seal(GArray *ranges)
{
    g_array_sort(ranges, range_compare); /* stable */
    guint kept = 0;
    struct range *previous = NULL;
    for (guint i = 0; i < ranges->len; i++) {
        struct range range = g_array_index(ranges, struct range, i);
        if (previous && range_compare(previous, &range) == 0)
            continue;
        range.outer = previous;
        while (range.outer && range.outer->end <= range.end)
            range.outer = range.outer->outer;
        previous = &g_array_index(ranges, struct range, kept++);
        *previous = range;
    }
    g_array_set_size(ranges, kept);
}

const struct range *ranges_find(const GArray *ranges, uint64_t position)
{
    guint low = 0;
    guint high = ranges->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (g_array_index(ranges, struct range, middle).start <= position)
            low = middle + 1;
        else
            high = middle;
    }
    const struct range *range = low ? &g_array_index(ranges, struct range, low - 1) : NULL;
    while (range && range->end <= position)
        range = range->outer;
    return range;
}
