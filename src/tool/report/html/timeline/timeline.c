#include "tool/report/html/timeline/timeline.h"

#include "tool/report/html/timeline/counters.h"
#include "tool/report/html/timeline/ledger.h"
#include "tool/report/html/timeline/merged.h"
#include "tool/report/html/timeline/states.h"
#include "tool/report/html/timeline/wakes.h"
#include "tool/util/text.h"

enum {
    MAX_PAGE_BYTES = 9500000,
    MAX_BUDGET_BYTES = 4500000,
    MIN_ROOM_BYTES = 1000000, /* however much the rest of the page takes */
    LEAST_BUDGET_BYTES = 50000,
};

/* One try at packing within a budget. */
struct draft {
    struct plan *plan;
    struct pack *pack;
    struct boxes *boxes;
    struct ledger *ledger;
    struct counters *counters;
    struct merger *merger;
    bool is_too_large;
    bool has_all_wakes;
};

static struct draft draft_make(struct html_page *page, const struct census *census,
                               size_t budget_bytes)
{
    struct draft draft = {.plan = plan_new(census, budget_bytes), .pack = pack_new()};
    draft.boxes = boxes_new(draft.plan, draft.pack);
    draft.ledger = ledger_new(draft.plan, page);
    draft.counters = counters_new(draft.plan);
    return draft;
}

static void draft_clear(struct draft *draft)
{
    counters_free(draft->counters);
    ledger_free(draft->ledger);
    boxes_free(draft->boxes);
    pack_free(draft->pack);
    plan_free(draft->plan);
}

static void keep_item(void *state, const struct item *item)
{
    struct draft *draft = state;
    if (item->class == ITEM_LEVEL)
        counters_add(draft->counters, item);
    else if (!plan_keeps(draft->plan, item))
        return;
    else if (item->class == ITEM_CHARGE)
        ledger_keep_charge(draft->ledger, plan_lane(draft->plan, item->thread), item);
    else
        boxes_add(draft->boxes, plan_lane(draft->plan, item->thread), item);
}

static void merge_item(void *state, const struct item *item)
{
    struct draft *draft = state;
    if (item->class == ITEM_LEVEL || draft->is_too_large || plan_keeps(draft->plan, item))
        return;
    const struct lane *lane = plan_lane(draft->plan, item->thread);
    if (item->class == ITEM_ZONE)
        ledger_sum_zone(draft->ledger, lane, item, boxes_common_label(draft->boxes, item));
    if (item->class == ITEM_CHARGE)
        ledger_sum_charge(draft->ledger, lane, item);
    else if (!merger_add(draft->merger, lane, item))
        draft->is_too_large = draft->plan->budget_bytes > LEAST_BUDGET_BYTES;
}

static bool read_kept(struct draft *draft, GError **error)
{
    struct plan *plan = draft->plan;
    struct links *links = links_new(plan->source->recording, plan->all_windows);
    bool is_read =
        items_read(plan->source, &(struct item_sink){draft, keep_item, links, NULL}, error);
    pack_uint(draft->pack, COLUMN_SHAPE, plan->lanes->len - 1);
    draft->has_all_wakes = wakes_pack(links, plan, draft->pack);
    links_free(links);
    return is_read;
}

static bool read_merged(struct draft *draft, GError **error)
{
    draft->merger = merger_new(draft->plan, draft->boxes);
    struct item_sink sink = {draft, merge_item, NULL, &draft->is_too_large};
    bool is_read = items_read(draft->plan->source, &sink, error);
    g_clear_pointer(&draft->merger, merger_finish);
    return is_read;
}

/* The kernel's count is of a thread's whole life. */
static uint64_t cpu_of(const struct plan *plan, const struct lane *lane)
{
    const struct thread *thread = lane->thread;
    bool is_whole = !scope_has_window_on(plan->source->scope, thread->process);
    return is_whole && thread->cpu_ns > 0 ? thread->cpu_ns : lane->sampled_ns;
}

static void pack_lane(struct draft *draft, const struct lane *lane, bool starts_process)
{
    struct pack *pack = draft->pack;
    const struct thread *thread = lane->thread;
    const struct item_source *source = draft->plan->source;
    pack_uint(pack, COLUMN_SHAPE, starts_process);
    if (starts_process) {
        pack_uint(pack, COLUMN_SHAPE, thread->process->pid);
        pack_uint(pack, COLUMN_SHAPE, pack_name(pack, thread->process->title));
        counters_pack(draft->counters, thread->process, pack);
    }
    int64_t start_ns = CLAMP(thread->start_ns, source->from_ns, source->to_ns);
    pack_uint(pack, COLUMN_SHAPE, thread->index);
    pack_uint(pack, COLUMN_SHAPE, pack_name(pack, thread->name));
    pack_uint(pack, COLUMN_SHAPE, thread->tid);
    pack_uint(pack, COLUMN_SHAPE, (uint64_t)start_ns);
    pack_uint(pack, COLUMN_SHAPE,
              (uint64_t)(CLAMP(thread->end_ns, start_ns, source->to_ns) - start_ns));
    pack_uint(pack, COLUMN_SHAPE, cpu_of(draft->plan, lane));
    states_settle(draft->boxes, draft->plan, lane);
    for (enum track track = 0; track < TRACK_COUNT; track++)
        boxes_pack(draft->boxes, lane->index, track);
}

static size_t draft_pack(struct draft *draft)
{
    const struct lane *lanes = (const struct lane *)draft->plan->lanes->data;
    guint last = draft->plan->lanes->len - 1;
    for (guint i = 0; i < last; i++)
        pack_lane(draft, &lanes[i],
                  i == 0 || lanes[i].thread->process != lanes[i - 1].thread->process);
    boxes_pack(draft->boxes, last, TRACK_ZONES);
    ledger_pack(draft->ledger, draft->pack);
    return pack_compress(draft->pack);
}

static void put_note(struct json *json, char *note)
{
    if (note)
        json_string(json, note);
    g_free(note);
}

static char *merging_note_new(const struct plan *plan)
{
    if (plan->keeps_all)
        return NULL;
    int64_t longest_ns = 0;
    for (enum item_class class = 0; class <= ITEM_STATE; class ++)
        longest_ns = MAX(longest_ns, plan->shortest_ns[class]);
    return g_strdup_printf(
        "This recording is too large to keep every event. Away from the slowest instances, %s%s "
        "are merged. For all of a stretch, make a page with --from and --to.",
        longest_ns > 1 ? "events shorter than " : "samples and instants",
        longest_ns > 1 ? text_duration(longest_ns).text : "");
}

static void put_notes(struct json *json, const struct draft *draft)
{
    const struct plan *plan = draft->plan;
    json_put_array(json, "notes");
    put_note(json, merging_note_new(plan));
    put_note(json, ledger_note_new(draft->ledger));
    if (plan->threads_left_out > 0)
        put_note(json, g_strdup_printf("The %s least busy threads are not drawn, but count in a "
                                       "selection of all. Choose with --thread or --process.",
                                       text_count(plan->threads_left_out).text));
    if (!draft->has_all_wakes)
        json_string(json, "There are too many waits for each to show who ended it.");
    if (counters_are_merged(draft->counters))
        json_string(json, "Counters show the range of the levels that were merged.");
    if (counters_lack_tracks(draft->counters))
        json_string(json, "There are more counters. Choose a process with --process.");
    json_end_array(json);
}

static void draft_put(const struct draft *draft, struct json *json)
{
    const struct plan *plan = draft->plan;
    json_put_object(json, "timeline");
    json_put_int(json, "from_ns", plan->source->from_ns);
    json_put_int(json, "to_ns", plan->source->to_ns);
    json_put_array(json, "detailed");
    for (guint i = 0; i < plan->window_edges->len; i += 2) {
        json_begin_array(json);
        json_int(json, g_array_index(plan->window_edges, int64_t, i));
        json_int(json, g_array_index(plan->window_edges, int64_t, i + 1));
        json_end_array(json);
    }
    json_end_array(json);
    put_notes(json, draft);
    pack_put(draft->pack, json);
    json_end_object(json);
}

/* For compressed data, which base64 makes a third larger. */
static size_t room_of(struct html_page *page)
{
    size_t used_bytes = MIN(html_page_bytes(page), MAX_PAGE_BYTES);
    return MAX((MAX_PAGE_BYTES - used_bytes) / 4 * 3, MIN_ROOM_BYTES);
}

/* A plan goes by estimates. Data that hardly compresses takes another, with half the budget. */
static bool put_within_room(struct html_page *page, const struct census *census, GError **error)
{
    size_t room_bytes = room_of(page);
    struct page_mark mark = html_page_mark(page);
    for (size_t budget_bytes = MIN(room_bytes, MAX_BUDGET_BYTES);; budget_bytes /= 2) {
        struct draft draft = draft_make(page, census, budget_bytes);
        bool is_read =
            read_kept(&draft, error) && (draft.plan->keeps_all || read_merged(&draft, error));
        size_t size_bytes = is_read && !draft.is_too_large ? draft_pack(&draft) : SIZE_MAX;
        bool fits = is_read && (size_bytes <= room_of(page) || budget_bytes <= LEAST_BUDGET_BYTES);
        if (fits)
            draft_put(&draft, page->json);
        draft_clear(&draft);
        if (fits || !is_read)
            return is_read;
        html_page_rewind(page, mark);
    }
}

bool html_put_timeline(struct html_page *page, struct recording *recording,
                       const struct scope *scope, GError **error)
{
    if (recording->summed_processes > 0) {
        json_put_null(page->json, "timeline");
        return true;
    }
    int64_t to_ns = CLAMP(MIN(scope->filter.to_ns, recording->duration_ns), 0, TIME_LIMIT_NS);
    struct item_source source = {recording, scope, page->flames,
                                 CLAMP(scope->filter.from_ns, 0, to_ns), to_ns};
    struct census *census = census_take(&source, page->spotlights, error);
    bool is_whole = census && put_within_room(page, census, error);
    g_clear_pointer(&census, census_free);
    return is_whole;
}
