/* The data of the page of a comparison. */
#include "tool/report/text/diff.h"
#include "tool/report/html/html.h"
#include "tool/report/html/page.h"

enum {
    DIFF_MAX_ROWS = 100,
    DIFF_MAX_NODES = 60000
};

/* Weights are whole numbers, so the larger side keeps its own and the page divides both. */
static double unit_of(const struct diff *diff)
{
    return MIN(diff->scales[0], diff->scales[1]);
}

static GHashTable *layer_of_side(struct flames *flames, const struct diff *diff, int side,
                                 GError **error)
{
    const struct summary *summary = diff->sides[side];
    struct profile_source source = {diff->inputs[side]->recording, &summary->scope.filter,
                                    summary->cpu};
    return layer_of_profile(flames, &source, diff->scales[side] / unit_of(diff), error);
}

static bool put_layers(struct html_page *page, const struct diff *diff, GError **error)
{
    for (int side = 0; side < 2; side++)
        flames_add_paths(page->flames, diff->sides[side]->cpu);
    GHashTable *layers[2] = {layer_of_side(page->flames, diff, 0, error)};
    layers[1] = layers[0] ? layer_of_side(page->flames, diff, 1, error) : NULL;
    bool is_read = layers[1] != NULL;
    if (is_read) {
        json_put_bool(page->json, "thinned", layers_thin(page->flames, layers, 2, DIFF_MAX_NODES));
        html_put_layer(page, "before_layer", layers[0]);
        html_put_layer(page, "after_layer", layers[1]);
    }
    for (int side = 0; side < 2; side++)
        g_clear_pointer(&layers[side], g_hash_table_destroy);
    return is_read;
}

bool html_save_diff(const struct diff *diff, const char *const names[2], const char *path,
                    GError **error)
{
    struct html_page *page = html_page_open(path, error);
    if (!page)
        return false;
    page->flames->is_by_function = false; /* the sides have only names in common */
    json_put_object(page->json, "diff");
    diff_write(diff, names, DIFF_MAX_ROWS, page->json);
    json_put_double(page->json, "unit_ns", unit_of(diff));
    json_put_array(page->json, "sample_ns");
    for (int side = 0; side < 2; side++) {
        const struct summary *summary = diff->sides[side];
        json_double(page->json, diff->scales[side] * summary->squared_weights /
                                    (double)MAX(summary->cpu->total, 1));
    }
    json_end_array(page->json);
    bool is_whole = put_layers(page, diff, error);
    json_end_object(page->json);
    return html_page_close(page, is_whole, error);
}
