#include "tool/report/html/views.h"

#include "tool/analysis/rankings.h"

enum {
    MAX_NODES = 40000,   /* of each view */
    MAX_FUNCTIONS = 500, /* by each order */
    MAX_PEAKS = 5,
    PEAK_WINDOW_PARTS = 1000 /* of its process's life */
};

/* The part of the wall view in which threads had nothing to do. */
static GHashTable *layer_of_idle(struct flames *flames, const struct wall *wall)
{
    GHashTable *layer = layer_new();
    for (guint i = 0; i < wall->waits->len; i++) {
        const struct wait_total *wait = wall->waits->pdata[i];
        if (wait->idle_ns > 0)
            layer_add(layer,
                      flames_of_stack(flames, wait->stack, state_label(wait->state, wait->kind)),
                      wait->idle_ns);
    }
    return layer;
}

static void put_ranking(struct html_page *page, const struct call_tree *tree,
                        enum function_order order)
{
    g_autoptr(GArray) rows = functions_rank_own(tree, order, false);
    for (guint i = 0; i < MIN(rows->len, MAX_FUNCTIONS); i++) {
        const struct own_weight *row = &g_array_index(rows, struct own_weight, i);
        json_begin_array(page->json);
        json_uint(page->json, page_names_number(page->names, flames_name_of_function(
                                                                 page->flames, row->function)));
        json_uint(page->json, row->own);
        json_uint(page->json, row->total);
        json_end_array(page->json);
    }
}

/* The page adds up functions from a layer, which it cannot do where that lacks frames. */
static void put_functions(struct html_page *page, const struct profile *profile)
{
    struct call_tree *tree = call_tree_new(profile);
    json_put_array(page->json, "functions");
    put_ranking(page, tree, FUNCTIONS_BY_SELF);
    put_ranking(page, tree, FUNCTIONS_BY_TOTAL);
    json_end_array(page->json);
    call_tree_free(tree);
}

static void put_peak(struct html_page *page, const struct heap_group *group)
{
    const struct process *process = group->process;
    int64_t reach_ns = (process->end_ns - process->start_ns) / PEAK_WINDOW_PARTS + 1;
    const struct spotlight *spotlight =
        spotlights_add(page->spotlights, "The peak of the heap", group->peak_ns - reach_ns,
                       group->peak_ns + reach_ns);
    json_begin_object(page->json);
    json_put_int(page->json, "pid", process->pid);
    json_put_string(page->json, "process", process->name);
    json_put_int(page->json, "time_ns", group->peak_ns);
    json_put_uint(page->json, "bytes", group->peak.bytes);
    json_put_uint(page->json, "margin_bytes", heap_peak_margin(&group->peak, &group->allocated));
    json_put_uint(page->json, "spot", spotlight->index);
    json_end_object(page->json);
}

static void put_peaks(struct html_page *page, const struct heap *heap)
{
    size_t count = 0;
    json_put_array(page->json, "peaks");
    for (guint i = 0; i < heap->groups->len; i++) {
        const struct heap_group *group = heap->groups->pdata[i];
        if (group->is_main && group->peak.bytes > 0 && count++ < MAX_PEAKS)
            put_peak(page, group);
    }
    json_end_array(page->json);
    json_put_uint(page->json, "peak_count", count);
}

static bool put_view(struct html_page *page, const struct view_question *question,
                     const struct summary *summary, GError **error)
{
    const struct stack_view *view = question->view;
    g_autoptr(GHashTable) layer = layer_of_view(page->flames, question, error);
    if (!layer)
        return false;
    bool is_thinned = layers_thin(page->flames, &layer, 1, MAX_NODES);
    json_begin_object(page->json);
    json_put_string(page->json, "name", view->name);
    json_put_string(page->json, "summary", view->summary);
    json_put_bool(page->json, "bytes", stack_view_is_of_heap(view));
    json_put_bool(page->json, "thinned", is_thinned);
    html_put_layer(page, "layer", layer);
    if (is_thinned || question->profile->passing_count > 0)
        put_functions(page, question->profile);
    if (g_str_equal(view->name, "wall")) {
        g_autoptr(GHashTable) idle = layer_of_idle(page->flames, summary->wall);
        layers_thin(page->flames, &idle, 1, MAX_NODES / 10);
        html_put_layer(page, "idle", idle);
    }
    if (view->unit == CHARGE_PEAK_BYTES)
        put_peaks(page, summary->heap);
    json_end_object(page->json);
    return true;
}

bool html_put_views(struct html_page *page, struct recording *recording,
                    const struct summary *summary, GError **error)
{
    bool is_whole = true;
    json_put_array(page->json, "views");
    for (const struct stack_view *view = stack_views; is_whole && view->name; view++) {
        struct view_question question = {view, recording, &summary->scope, profile_new(recording)};
        is_whole = put_view(page, &question, summary, error);
        profile_free(question.profile);
    }
    json_end_array(page->json);
    return is_whole;
}
