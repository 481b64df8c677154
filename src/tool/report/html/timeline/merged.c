#include "tool/report/html/timeline/merged.h"

#include "tool/util/each.h"
#include "tool/util/text.h"

enum {
    BYTES_PER_BIN = 25, /* of the budget */
    MAX_DEPTH = 8,      /* deeper zones only count in the boxes above them */
    CANDIDATES = 4,
    MAX_PENDING = 1 << 13, /* zones of one lane */
    MAX_ALL_PENDING = 1 << 19,
    MIN_PENDING = 16,
};

/* The labels that took the most time. A newcomer replaces the least and inherits its time, so the
 * times are exact for up to CANDIDATES labels, and beyond that no heavy label is lost. */
struct candidate {
    uint32_t label;
    uint64_t time_ns;
};

struct bin {
    int64_t start_ns;
    int64_t end_ns;
    uint64_t count;
    uint64_t time_ns;
    struct candidate candidates[CANDIDATES];
};

/* A timed call is also sampled, so the two are summed apart. */
struct state_bin {
    struct bin bin;
    uint64_t sampled_ns[STATE_COUNT];
    uint64_t timed_ns[STATE_OTHER + 1];
};

struct segment {
    int64_t from_ns;
    int64_t to_ns; /* the first time after it */
    uint64_t number;
};

struct pending_zone {
    int64_t start_ns;
    int64_t end_ns;
    uint32_t label;
};

struct merged_track {
    GArray *edges;
    struct segment last;
};

struct merged_lane {
    struct merged_track tracks[TRACK_COUNT];
    GArray *pending; /* zones of the last segment, whose depth waits for the zones around them */
};

struct merger {
    const struct plan *plan;
    struct boxes *boxes;
    GHashTable *bins; /* by bin_key() */
    struct merged_lane **lanes;
    size_t pending_count;
};

struct merger *merger_new(const struct plan *plan, struct boxes *boxes)
{
    struct merger merger = {plan, boxes, g_hash_table_new_full(packed_key_hash, NULL, NULL, g_free),
                            g_new0(struct merged_lane *, plan->lanes->len), 0};
    return g_memdup2(&merger, sizeof merger);
}

/* Segments. */

static GArray *edges_new(const struct lane *lane, const GArray *kept)
{
    GArray *edges = g_array_new(false, false, sizeof(int64_t));
    for (guint i = 0; kept && i < kept->len; i++) {
        const struct box *box = &g_array_index(kept, struct box, i);
        if (box->rank != RANK_CPU)
            g_array_append_vals(edges, (int64_t[]){box->start_ns, box->end_ns}, 2);
    }
    for (guint i = 0; lane->windows && i < lane->windows->all->len; i++)
        g_array_append_val(edges, g_array_index(lane->windows->all, struct span, i).start_ns);
    edges_sort(edges);
    return edges;
}

/* Merged markers have a row of their own, so the kept ones need not cut them. */
static struct merged_lane *merged_lane_of(struct merger *merger, const struct lane *lane)
{
    struct merged_lane **merged = &merger->lanes[lane->index];
    if (*merged)
        return *merged;
    *merged = g_new0(struct merged_lane, 1);
    (*merged)->pending = g_array_new(false, false, sizeof(struct pending_zone));
    for (enum track track = 0; track < TRACK_COUNT; track++)
        (*merged)->tracks[track].edges = edges_new(
            lane, track == TRACK_MARKERS ? NULL : boxes_of(merger->boxes, lane->index, track));
    return *merged;
}

static void segment_narrow(struct segment *segment, const GArray *edges, int64_t time_ns)
{
    guint before = edges_until(edges, time_ns);
    segment->number += before;
    if (before > 0)
        segment->from_ns = MAX(segment->from_ns, g_array_index(edges, int64_t, before - 1));
    if (before < edges->len)
        segment->to_ns = MIN(segment->to_ns, g_array_index(edges, int64_t, before));
}

static bool segment_has(const struct segment *segment, int64_t time_ns)
{
    return time_ns >= segment->from_ns && time_ns < segment->to_ns;
}

static void track_turn_to(struct merged_track *track, const struct plan *plan, int64_t time_ns)
{
    track->last = (struct segment){INT64_MIN, INT64_MAX, 0};
    segment_narrow(&track->last, track->edges, time_ns);
    segment_narrow(&track->last, plan->window_edges, time_ns);
}

/* Bins. */

/* Segments and cells both count up with time, so their sum tells every pair apart. */
static uint64_t place_of(const struct merger *merger, const struct lane *lane,
                         const struct segment *segment, int64_t time_ns)
{
    int64_t from_ns = MAX(lane->thread->start_ns, merger->plan->source->from_ns);
    int64_t to_ns = MAX(MIN(lane->thread->end_ns, merger->plan->source->to_ns), from_ns);
    return segment->number + (uint64_t)((CLAMP(time_ns, from_ns, to_ns) - from_ns) / lane->cell_ns);
}

static void *bin_key(const struct lane *lane, enum track track, unsigned depth, uint64_t place)
{
    return GSIZE_TO_POINTER(place << 24 | lane->index << 8 | track << 4 | depth);
}

static struct bin *bin_at(struct merger *merger, void *key, size_t size_bytes)
{
    struct bin *bin = g_hash_table_lookup(merger->bins, key);
    if (!bin) {
        bin = g_malloc0(size_bytes);
        bin->start_ns = INT64_MAX;
        bin->end_ns = INT64_MIN;
        g_hash_table_insert(merger->bins, key, bin);
    }
    return bin;
}

static void bin_add(struct bin *bin, int64_t start_ns, int64_t end_ns, uint32_t label)
{
    bin->start_ns = MIN(bin->start_ns, start_ns);
    bin->end_ns = MAX(bin->end_ns, end_ns);
    bin->count++;
    bin->time_ns += (uint64_t)(end_ns - start_ns);
    struct candidate *chosen = bin->candidates;
    for (struct candidate *other = chosen; other < bin->candidates + CANDIDATES; other++) {
        if (other->label == label && other->time_ns > 0) {
            chosen = other;
            break;
        }
        chosen = other->time_ns < chosen->time_ns ? other : chosen;
    }
    chosen->label = label;
    chosen->time_ns += (uint64_t)(end_ns - start_ns) + 1; /* instants go by their number */
}

/* Zones come in the order of their ends, so backwards each follows the one around it. All within
 * one outermost zone go to its cell, which keeps the boxes nested. Zones after `count` stay. */
static void pending_flush(struct merger *merger, const struct lane *lane, guint count)
{
    struct merged_lane *merged = merger->lanes[lane->index];
    const struct pending_zone *zones = (const struct pending_zone *)merged->pending->data;
    const struct pending_zone *around[MAX_DEPTH];
    struct bin *bins[MAX_DEPTH] = {0};
    uint64_t place = UINT64_MAX;
    unsigned depth = 0;
    for (guint i = count; i-- > 0;) {
        const struct pending_zone *zone = &zones[i];
        while (depth > 0 && (zone->start_ns < around[depth - 1]->start_ns ||
                             zone->end_ns > around[depth - 1]->end_ns))
            depth--;
        if (depth == MAX_DEPTH) {
            bins[depth - 1]->count++;
            continue;
        }
        uint64_t own =
            depth > 0 ? place
                      : place_of(merger, lane, &merged->tracks[TRACK_ZONES].last, zone->start_ns);
        if (own != place)
            memset((void *)bins, 0, sizeof bins);
        place = own;
        if (!bins[depth])
            bins[depth] =
                bin_at(merger, bin_key(lane, TRACK_ZONES, depth, place), sizeof(struct bin));
        bin_add(bins[depth], zone->start_ns, zone->end_ns, zone->label);
        around[depth++] = zone;
    }
    merger->pending_count -= count;
    if (count > 0)
        g_array_remove_range(merged->pending, 0, count);
}

/* About the older half, up to a zone that none of the later ones lies around. */
static guint pending_settled(const GArray *pending)
{
    const struct pending_zone *zones = (const struct pending_zone *)pending->data;
    int64_t earliest_ns = INT64_MAX;
    for (guint count = pending->len - 1; count > pending->len / 8; count--) {
        earliest_ns = MIN(earliest_ns, zones[count].start_ns);
        if (count <= pending->len / 2 && zones[count - 1].end_ns <= earliest_ns)
            return count;
    }
    return pending->len;
}

static void add_zone(struct merger *merger, const struct lane *lane, const struct item *item)
{
    GArray *pending = merger->lanes[lane->index]->pending;
    struct pending_zone zone = {item->start_ns, item->end_ns,
                                boxes_common_label(merger->boxes, item)};
    g_array_append_val(pending, zone);
    merger->pending_count++;
    if (pending->len >= (merger->pending_count < MAX_ALL_PENDING ? MAX_PENDING : MIN_PENDING))
        pending_flush(merger, lane, pending_settled(pending));
}

static void add_state(struct state_bin *states, const struct item *item)
{
    bin_add(&states->bin, item->start_ns, item->end_ns, 0);
    uint64_t *sums_ns = item->rank == RANK_TIMED_CALL ? states->timed_ns : states->sampled_ns;
    sums_ns[item->state] +=
        item->class == ITEM_CPU ? item->weight_ns : (uint64_t)(item->end_ns - item->start_ns);
}

bool merger_add(struct merger *merger, const struct lane *lane, const struct item *item)
{
    if (!lane->thread)
        return true;
    enum track track = track_of(item);
    struct merged_lane *merged = merged_lane_of(merger, lane);
    const struct segment *segment = &merged->tracks[track].last;
    if (!segment_has(segment, item->start_ns)) {
        if (track == TRACK_ZONES)
            pending_flush(merger, lane, merged->pending->len);
        track_turn_to(&merged->tracks[track], merger->plan, item->start_ns);
    }
    if (track == TRACK_ZONES) {
        add_zone(merger, lane, item);
    } else {
        void *key = bin_key(lane, track, item->class == ITEM_LOSS,
                            place_of(merger, lane, segment, item->start_ns));
        if (track == TRACK_STATES)
            add_state((struct state_bin *)bin_at(merger, key, sizeof(struct state_bin)), item);
        else
            bin_add(bin_at(merger, key, sizeof(struct bin)), item->start_ns, item->end_ns,
                    boxes_common_label(merger->boxes, item));
    }
    return g_hash_table_size(merger->bins) <= merger->plan->budget_bytes / BYTES_PER_BIN;
}

/* Boxes. */

static struct box box_of(const struct bin *bin)
{
    const struct candidate *most = bin->candidates;
    for (int i = 1; i < CANDIDATES; i++)
        most = bin->candidates[i].time_ns > most->time_ns ? &bin->candidates[i] : most;
    return (struct box){bin->start_ns, bin->end_ns, most->label,
                        .count = (uint32_t)MIN(bin->count, UINT32_MAX),
                        .fill = (float)bin->time_ns / (float)MAX(bin->end_ns - bin->start_ns, 1)};
}

/* It has the state that took the most time. If that is the CPU, it stands for one long sample. */
static struct box box_of_states(struct merger *merger, const struct state_bin *states)
{
    g_autoptr(GString) details = g_string_new(NULL);
    enum thread_state most = STATE_CPU;
    uint64_t most_ns = 0;
    uint64_t all_ns = 0;
    for (enum thread_state state = 0; state < STATE_COUNT; state++) {
        uint64_t time_ns =
            MAX(states->sampled_ns[state], state <= STATE_OTHER ? states->timed_ns[state] : 0);
        if (time_ns > 0)
            g_string_append_printf(details, "%s%s\t%s", all_ns > 0 ? "\n" : "",
                                   thread_state_name(state),
                                   text_duration((int64_t)MIN(time_ns, INT64_MAX)).text);
        all_ns += time_ns;
        most = time_ns > most_ns ? state : most;
        most_ns = MAX(most_ns, time_ns);
    }
    struct box box = box_of(&states->bin);
    box.label = boxes_state_label(merger->boxes, most);
    box.details = all_ns > most_ns ? pack_text(merger->boxes->pack, details->str) : 0;
    box.rank = most == STATE_CPU ? RANK_CPU : RANK_MERGED;
    if (most == STATE_CPU)
        box.start_ns -= (int64_t)(most_ns / states->bin.count);
    box.fill = (float)most_ns / (float)MAX(box.end_ns - box.start_ns, 1);
    return box;
}

static void merged_lane_finish(struct merger *merger, const struct lane *lane)
{
    struct merged_lane *merged = merger->lanes[lane->index];
    if (!merged)
        return;
    pending_flush(merger, lane, merged->pending->len);
    g_array_unref(merged->pending);
    for (enum track track = 0; track < TRACK_COUNT; track++)
        g_array_unref(merged->tracks[track].edges);
    g_free(merged);
}

void merger_finish(struct merger *merger)
{
    for (guint i = 0; i < merger->plan->lanes->len; i++)
        merged_lane_finish(merger, &g_array_index(merger->plan->lanes, struct lane, i));
    TABLE_EACH(entry, merger->bins) {
        uint64_t key = GPOINTER_TO_SIZE(entry.key);
        enum track track = key >> 4 & 0xf;
        struct box box =
            track == TRACK_STATES ? box_of_states(merger, entry.value) : box_of(entry.value);
        box.rank = track == TRACK_STATES ? box.rank : key & 0xf;
        g_array_append_val(boxes_of(merger->boxes, key >> 8 & 0xffff, track), box);
    }
    g_hash_table_destroy(merger->bins);
    g_free((void *)merger->lanes);
    g_free(merger);
}
