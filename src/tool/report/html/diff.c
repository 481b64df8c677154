/* The data of the page of a comparison. */
#include "tool/report/text/diff.h"
#include "tool/report/html/html.h"
#include "tool/report/html/page.h"

enum {
    DIFF_MAX_ROWS = 100,
    DIFF_MAX_NODES = 60000
};

static GHashTable *layer_of_profile(struct flames *flames, const struct profile *profile,
                                    double scale)
{
    GHashTable *layer = layer_new();
    layer_add_profile(layer, flames, profile, scale);
    return layer;
}

bool html_save_diff(const struct diff *diff, const char *const names[2], const char *path,
                    GError **error)
{
    struct html_page *page = html_page_open(path, error);
    if (!page)
        return false;
    json_put_object(page->json, "diff");
    diff_write(diff, names, DIFF_MAX_ROWS, page->json);

    /* Weights are whole numbers, so the larger side keeps its own and the page divides both. */
    double unit = MIN(diff->scales[0], diff->scales[1]);
    GHashTable *layers[2];
    for (int side = 0; side < 2; side++)
        layers[side] =
            layer_of_profile(page->flames, diff->sides[side]->cpu, diff->scales[side] / unit);
    json_put_bool(page->json, "thinned", layers_thin(page->flames, layers, 2, DIFF_MAX_NODES));
    json_put_double(page->json, "unit_ns", unit);
    json_put_array(page->json, "sample_ns");
    for (int side = 0; side < 2; side++) {
        const struct summary *summary = diff->sides[side];
        json_double(page->json, diff->scales[side] * summary->squared_weights /
                                    (double)MAX(summary->cpu->total, 1));
    }
    json_end_array(page->json);
    for (int side = 0; side < 2; side++) {
        html_put_layer(page, side == 0 ? "before_layer" : "after_layer", layers[side]);
        g_hash_table_destroy(layers[side]);
    }
    json_end_object(page->json);
    return html_page_close(page, true, error);
}
