/* A flame graph as a picture: no script, and each frame's figures in its tooltip. */
#include "tool/analysis/flames.h"
#include "tool/export/export.h"
#include "tool/export/warnings.h"
#include "tool/util/short_names.h"
#include "tool/util/text.h"

enum {
    WIDTH = 1200,
    MARGIN = 10,
    ROW_HEIGHT = 18,
    CHARACTER_WIDTH = 7,
    MAX_NODES = 20000
};

static const double MIN_WIDTH = 0.2;

struct picture {
    const struct flames *flames;
    const struct stack_view *view;
    FILE *stream;
    uint64_t *totals; /* by node */
};

struct placed {
    uint64_t left; /* in weight; then that of its next child */
    uint32_t depth;
};

static struct number_text amount_text(const struct picture *picture, uint64_t amount)
{
    return stack_view_is_of_heap(picture->view) ? text_bytes(amount)
                                                : text_duration((int64_t)amount);
}

static double width_of(const struct picture *picture, uint64_t weight)
{
    return (WIDTH - 2.0 * MARGIN) * (double)weight / (double)MAX(picture->totals[0], 1);
}

G_GNUC_PRINTF(2, 3) static void put(const struct picture *picture, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_markup_vprintf_escaped(format, arguments);
    va_end(arguments);
    fputs(text, picture->stream);
}

static void put_frame(const struct picture *picture, uint32_t node, double x, unsigned y)
{
    static const unsigned HUES[] = {
        [FLAME_PROGRAM] = 22, [FLAME_LIBRARY] = 42, [FLAME_STATE] = 205, [FLAME_GAP] = 0};
    const struct flame_name *name = flames_at(picture->flames, node).name;
    uint64_t total = picture->totals[node];
    double width = width_of(picture, total);
    unsigned shade = g_str_hash(name->text) % 12;
    g_autofree char *title = flame_name_abridge(name, FLAME_NAME_COLUMNS);
    put(picture, "<g><title>%s (%s, %.2f%%)</title>", title, amount_text(picture, total).text,
        100.0 * (double)total / (double)picture->totals[0]);
    put(picture, "<rect x='%.2f' y='%u' width='%.2f' height='%d' rx='2' fill='hsl(%u,%d%%,%u%%)'/>",
        x, y, width, ROW_HEIGHT - 1, HUES[name->kind] + shade / 2, name->kind == FLAME_GAP ? 0 : 88,
        68 + shade);
    if (width >= 4 * CHARACTER_WIDTH) {
        size_t columns = (size_t)(width / CHARACTER_WIDTH) - 1;
        g_autofree char *shorter = names_shorten(title, columns);
        g_autofree char *label = text_cut(shorter, columns);
        put(picture, "<text x='%.2f' y='%u'>%s</text>", x + 3, y + ROW_HEIGHT - 6, label);
    }
    put(picture, "</g>\n");
}

/* Parents come before their children, and siblings are in the order of their names. */
static int compare_nodes(const void *left, const void *right, void *flames)
{
    struct flame_node a = flames_at(flames, *(const uint32_t *)left);
    struct flame_node b = flames_at(flames, *(const uint32_t *)right);
    return a.parent != b.parent ? (a.parent > b.parent) - (a.parent < b.parent)
                                : strcmp(a.name->text, b.name->text);
}

static void draw(const struct picture *picture, const GPtrArray *lines)
{
    const struct flames *flames = picture->flames;
    g_autofree struct placed *places = g_new0(struct placed, flames_count(flames));
    g_autoptr(GArray) nodes = g_array_new(false, false, sizeof(uint32_t));
    uint32_t rows = 1;
    for (uint32_t node = 1; node < flames_count(flames); node++) {
        places[node].depth = places[flames_at(flames, node).parent].depth + 1;
        if (width_of(picture, picture->totals[node]) >= MIN_WIDTH) {
            g_array_append_val(nodes, node);
            rows = MAX(rows, places[node].depth + 1);
        }
    }
    g_array_sort_with_data(nodes, compare_nodes, (void *)flames);

    unsigned height = (rows + lines->len) * ROW_HEIGHT + 3 * MARGIN;
    put(picture,
        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' viewBox='0 0 %d %u' "
        "font-family='monospace' font-size='11.5'>\n"
        "<rect width='100%%' height='100%%' fill='white'/>\n",
        WIDTH, WIDTH, height);
    for (guint i = 0; i < lines->len; i++) {
        g_autofree char *line = text_cut(lines->pdata[i], WIDTH / CHARACTER_WIDTH - 3);
        put(picture, "<text x='%d' y='%u'>%s</text>\n", MARGIN, (i + 1) * ROW_HEIGHT, line);
    }
    unsigned base = height - MARGIN - ROW_HEIGHT;
    if (picture->totals[0] > 0)
        put_frame(picture, 0, MARGIN, base);
    for (guint i = 0; i < nodes->len; i++) {
        uint32_t node = g_array_index(nodes, uint32_t, i);
        struct placed *parent = &places[flames_at(flames, node).parent];
        places[node].left = parent->left;
        parent->left += picture->totals[node];
        put_frame(picture, node, MARGIN + width_of(picture, places[node].left),
                  base - places[node].depth * ROW_HEIGHT);
    }
    put(picture, "</svg>\n");
}

bool export_svg(struct recording *recording, const struct scope *scope,
                const struct stack_view *view, FILE *stream, GError **error)
{
    struct flames *flames = flames_new();
    g_autoptr(GHashTable) layer =
        layer_of_view(flames, &(struct view_question){view, recording, scope, NULL}, error);
    if (layer) {
        layers_thin(flames, &layer, 1, MAX_NODES);
        g_autofree uint64_t *totals = layers_totals(flames, &layer, 1);
        struct picture picture = {flames, view, stream, totals};
        if (totals[0] == 0)
            stack_view_note_empty(view, recording);
        g_autoptr(GPtrArray) lines = warnings_new(recording, scope);
        g_ptr_array_insert(
            lines, 0,
            g_strdup_printf("%s: %s", view->summary, amount_text(&picture, totals[0]).text));
        draw(&picture, lines);
    }
    flames_free(flames);
    return layer != NULL;
}
