#include "tool/report/html/views.h"

enum {
    MAX_NODES = 40000 /* of each view */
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

bool html_put_views(struct html_page *page, struct recording *recording,
                    const struct summary *summary, GError **error)
{
    const struct scope *scope = &summary->scope;
    const struct stack_view *view = stack_views;
    json_put_array(page->json, "views");
    for (; view->name; view++) {
        g_autoptr(GHashTable) layer = layer_of_view(page->flames, view, recording, scope, error);
        if (!layer)
            break;
        json_begin_object(page->json);
        json_put_string(page->json, "name", view->name);
        json_put_string(page->json, "summary", view->summary);
        json_put_bool(page->json, "bytes", stack_view_is_of_heap(view));
        json_put_bool(page->json, "thinned", layers_thin(page->flames, &layer, 1, MAX_NODES));
        html_put_layer(page, "layer", layer);
        if (g_str_equal(view->name, "wall")) {
            g_autoptr(GHashTable) idle = layer_of_idle(page->flames, summary->wall);
            layers_thin(page->flames, &idle, 1, MAX_NODES / 10);
            html_put_layer(page, "idle", idle);
        }
        json_end_object(page->json);
    }
    json_end_array(page->json);
    return !view->name;
}
