#include "tool/analysis/spans.h"

void spans_add(struct spans *spans, struct span span)
{
    GArray *all = spans->all ?: g_array_new(false, false, sizeof span);
    *spans = (struct spans){.all = g_array_append_val(all, span)};
}

void spans_clear(struct spans *spans)
{
    g_clear_pointer(&spans->all, g_array_unref);
}

static int compare_starts(const void *left, const void *right)
{
    const struct span *a = left;
    const struct span *b = right;
    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

static void spans_sort(struct spans *spans)
{
    g_array_sort(spans->all, compare_starts);
    struct span *all = (struct span *)spans->all->data;
    for (int i = 0; i < (int)spans->all->len; i++) {
        int longer = i - 1;
        while (longer >= 0 && all[longer].end_ns <= all[i].end_ns)
            longer = all[longer].longer;
        all[i].longer = longer;
    }
    spans->is_sorted = true;
}

/* The last span up to `at` that reaches `from_ns`. `latest_ns` gets the last end that did not. */
static const struct span *reach_back(const struct spans *spans, int at, int64_t from_ns,
                                     int64_t *latest_ns)
{
    const struct span *all = (const struct span *)spans->all->data;
    for (; at >= 0 && all[at].end_ns < from_ns; at = all[at].longer)
        *latest_ns = all[at].end_ns;
    return at >= 0 ? &all[at] : NULL;
}

const struct span *spans_search(struct spans *spans, int64_t from_ns, int64_t to_ns)
{
    if (!spans->is_sorted)
        spans_sort(spans);
    const struct span *all = (const struct span *)spans->all->data;
    guint after = 0;
    for (guint end = spans->all->len; after < end;) {
        guint middle = after + (end - after) / 2;
        if (all[middle].start_ns <= to_ns)
            after = middle + 1;
        else
            end = middle;
    }
    int64_t latest_ns = INT64_MIN;
    const struct span *span = reach_back(spans, (int)after - 1, from_ns, &latest_ns);
    if (!span) {
        spans->gap_from_ns = latest_ns;
        spans->gap_to_ns = after < spans->all->len ? all[after].start_ns : INT64_MAX;
    }
    return span;
}

const struct span *spans_next(const struct spans *spans, const struct span *span, int64_t from_ns)
{
    int64_t latest_ns;
    int at = (int)(span - (const struct span *)spans->all->data);
    return reach_back(spans, at - 1, from_ns, &latest_ns);
}

static int compare_claims(const void *left, const void *right)
{
    const struct claim *a = left;
    const struct claim *b = right;
    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

static void claims_grant(GArray *settled, const struct claim *const begun[CLAIM_RANKS],
                         int64_t from_ns, int64_t to_ns)
{
    for (int rank = 0; rank < CLAIM_RANKS; rank++) {
        int64_t end_ns = begun[rank] ? MIN(begun[rank]->end_ns, to_ns) : from_ns;
        if (end_ns <= from_ns)
            continue;
        struct claim *last =
            settled->len > 0 ? &g_array_index(settled, struct claim, settled->len - 1) : NULL;
        if (last && last->item == begun[rank]->item && last->end_ns == from_ns)
            last->end_ns = end_ns;
        else
            g_array_append_vals(settled, &(struct claim){from_ns, end_ns, begun[rank]->item, rank},
                                1);
        from_ns = end_ns;
    }
}

GArray *claims_settle(GArray *claims)
{
    g_array_sort(claims, compare_claims);
    GArray *settled = g_array_new(false, false, sizeof(struct claim));
    const struct claim *begun[CLAIM_RANKS] = {0};
    int64_t now_ns = INT64_MIN;
    for (guint i = 0; i < claims->len; i++) {
        const struct claim *claim = &g_array_index(claims, struct claim, i);
        claims_grant(settled, begun, now_ns, claim->start_ns);
        now_ns = claim->start_ns;
        if (!begun[claim->rank] || claim->end_ns > begun[claim->rank]->end_ns)
            begun[claim->rank] = claim;
    }
    claims_grant(settled, begun, now_ns, INT64_MAX);
    return settled;
}
