#include "tool/report/html/timeline/boxes.h"

#include "tool/analysis/frames.h"
#include "tool/analysis/order.h"
#include "tool/export/convert.h"
#include "tool/recording/python.h"
#include "tool/util/short_names.h"
#include "tool/util/text.h"

#include <inttypes.h>

enum {
    MAX_VALUE_COLUMNS = 400,
    MAX_FUNCTION_COLUMNS = 80,
    MAX_CALLERS = 4,
    FULL = 255, /* a fill of 1 */
};

static const struct {
    const char *name;
    const char *kind;
} STATES[STATE_COUNT] = {
    [STATE_LOCK] = {"Lock", "lock"},
    [STATE_IO] = {"I/O", "io"},
    [STATE_SLEEP] = {"Sleep", "sleep"},
    [STATE_EVENT] = {"Waiting for events", "event"},
    [STATE_OTHER] = {"Waiting", "other"},
    [STATE_STOPPED] = {"Stopped", "other"},
    [STATE_RUNNABLE] = {"Runnable", "runnable"},
    [STATE_PARKED] = {"Parked", "parked"},
    [STATE_MOUNTED] = {"Running", "cpu"},
    [STATE_CPU] = {"CPU", "cpu"},
};

struct boxes *boxes_new(const struct plan *plan, struct pack *pack)
{
    struct boxes boxes = {pack, g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
                          g_new0(uint32_t, plan->source->recording->sites->len)};
    for (guint i = 0; i < plan->lanes->len * TRACK_COUNT; i++)
        g_ptr_array_add(boxes.tracks, g_array_new(false, false, sizeof(struct box)));
    return g_memdup2(&boxes, sizeof boxes);
}

void boxes_free(struct boxes *boxes)
{
    g_ptr_array_unref(boxes->tracks);
    g_free(boxes->site_labels);
    g_free(boxes);
}

/* Labels. */

const char *thread_state_name(enum thread_state state)
{
    return STATES[state].name;
}

uint32_t boxes_state_label(struct boxes *boxes, enum thread_state state)
{
    return pack_label(boxes->pack, STATES[state].name, STATES[state].kind);
}

uint32_t boxes_common_label(struct boxes *boxes, const struct item *item)
{
    if (item->class == ITEM_LOSS)
        return pack_label(boxes->pack, "Lost records", "lost");
    uint32_t *label = &boxes->site_labels[item->site->index];
    if (item->class != ITEM_ZONE && item->site->kind != SITE_MARKER)
        return pack_label(boxes->pack, item->site->name, "marker");
    if (item->class == ITEM_ZONE && item->site->kind == SITE_MARKER)
        return pack_label(boxes->pack, item->site->name, "zone");
    if (*label == 0)
        *label = 1 + pack_label(boxes->pack, item->site->name,
                                item->class == ITEM_ZONE ? "zone" : "marker");
    return *label - 1;
}

static char *function_text_new(const struct stack *stack)
{
    return names_shorten(stack->frame->function->name, MAX_FUNCTION_COLUMNS);
}

static uint32_t label_of_state(struct boxes *boxes, const struct item *item)
{
    const struct stack *place = stack_user_frame(item->stack);
    const char *what = item->name ?: STATES[item->state].name;
    if (!place || place->frame->function->kind != FUNCTION_NATIVE)
        return pack_label(boxes->pack, what, STATES[item->state].kind);
    g_autofree char *function = function_text_new(place);
    g_autofree char *text = g_strdup_printf("%s in %s", what, function);
    return pack_label(boxes->pack, text, STATES[item->state].kind);
}

static uint32_t label_of(struct boxes *boxes, const struct item *item)
{
    if (track_of(item) == TRACK_STATES)
        return label_of_state(boxes, item);
    if (item->site && item->name == item->site->name)
        return boxes_common_label(boxes, item);
    return pack_label(boxes->pack, item->name, item->class == ITEM_LOSS ? "lost" : "marker");
}

/* Details. */

static void detail_append(GString *details, const char *key, const char *value)
{
    g_autofree char *shown_key = text_cut(key, MAX_VALUE_COLUMNS);
    g_autofree char *shown_value = text_cut(value, MAX_VALUE_COLUMNS);
    g_string_append_printf(details, "%s%s\t%s", details->len > 0 ? "\n" : "", shown_key,
                           shown_value);
}

static void fields_append(GString *details, const struct payload *payload)
{
    for (uint32_t i = 0; payload->type && i < payload->type->field_count; i++) {
        const struct value *value = &payload->values[i];
        if (value->kind == TACHO_VALUE_NULL)
            continue;
        bool is_time = value->kind == TACHO_VALUE_DURATION || value->kind == TACHO_VALUE_TIME;
        g_autofree char *text =
            is_time ? g_strdup(text_duration(value->integer).text) : value_text_new(value);
        detail_append(details, payload->type->fields[i].key, text);
    }
}

static void place_append(GString *details, const struct stack *stack)
{
    const struct stack *place = stack_user_frame(stack);
    if (!place || place->frame->function->kind != FUNCTION_NATIVE)
        return;
    g_autoptr(GString) text = g_string_new(NULL);
    for (int i = 0; place && i <= MAX_CALLERS; i++, place = stack_user_caller(place)) {
        g_autofree char *function = function_text_new(place);
        g_string_append_printf(text, "%s%s", i > 0 ? " ← " : "", function);
    }
    detail_append(details, "in", text->str);
    const struct frame *source = stack_user_source(stack);
    if (source && source->file) {
        const char *file = source_short_name(source->file);
        g_string_printf(text, "%s:%u", file, source->line);
        detail_append(details, "at", text->str);
    }
}

static uint32_t details_of(struct boxes *boxes, const struct item *item)
{
    if (!item->payload.type && !item->context && !item->stack && !item->carrier && !item->is_open)
        return 0;
    g_autoptr(GString) details = g_string_new(NULL);
    fields_append(details, &item->payload);
    if (item->context) {
        g_autofree char *context = g_strdup_printf("%" PRIu64, item->context);
        detail_append(details, "context", context);
    }
    place_append(details, item->stack);
    if (item->carrier)
        detail_append(details, "on", item->carrier->name);
    if (item->is_open)
        detail_append(details, "open", "it had not ended");
    return pack_text(boxes->pack, details->str);
}

void boxes_add(struct boxes *boxes, const struct lane *lane, const struct item *item)
{
    /* The last lane is not drawn, but its zones count. */
    if (!lane->thread && item->class != ITEM_ZONE)
        return;
    struct box box = {item->start_ns,
                      item->end_ns,
                      label_of(boxes, item),
                      lane->thread ? details_of(boxes, item) : 0,
                      .fill = 1,
                      .rank = (uint8_t)item->rank,
                      .is_open = item->is_open};
    if (item->class == ITEM_CPU)
        box.start_ns -= (int64_t)item->weight_ns;
    g_array_append_val(boxes_of(boxes, lane->index, track_of(item)), box);
}

/* Packing. */

static int compare_boxes(const void *left, const void *right)
{
    const struct box *a = left;
    const struct box *b = right;
    if (a->start_ns != b->start_ns)
        return a->start_ns < b->start_ns ? -1 : 1;
    if (a->end_ns != b->end_ns)
        return a->end_ns > b->end_ns ? -1 : 1;
    return order_ascending(a->count > 0, b->count > 0) ?: order_ascending(a->rank, b->rank);
}

/* Zones come inner ones first, and the sort is stable, so this orders those of equal times. */
static void boxes_reverse(GArray *array)
{
    struct box *all = (struct box *)array->data;
    for (guint i = 0; i < array->len / 2; i++) {
        struct box other = all[array->len - 1 - i];
        all[array->len - 1 - i] = all[i];
        all[i] = other;
    }
}

void boxes_pack(struct boxes *boxes, uint32_t lane, enum track track)
{
    struct pack *pack = boxes->pack;
    GArray *array = boxes_of(boxes, lane, track);
    boxes_reverse(array);
    g_array_sort(array, compare_boxes);
    pack_uint(pack, COLUMN_SHAPE, array->len);
    int64_t before_ns = 0;
    uint32_t newest = 0;
    for (guint i = 0; i < array->len; i++) {
        const struct box *box = &g_array_index(array, struct box, i);
        pack_int(pack, COLUMN_STARTS, box->start_ns - before_ns);
        pack_uint(pack, COLUMN_LENGTHS, (uint64_t)(box->end_ns - box->start_ns));
        pack_uint(pack, COLUMN_LABELS, box->label);
        /* Texts that are new lie close together, and those that repeat have one small number. */
        bool is_near = box->details + 64 > newest && box->details > 64;
        pack_uint(pack, COLUMN_DETAILS,
                  is_near ? (uint64_t)(box->details + 64 - newest) << 1 | 1
                          : (uint64_t)box->details << 1);
        pack_uint(pack, COLUMN_COUNTS, box->count > 0 ? (uint64_t)box->count + 1 : box->is_open);
        if (box->count > 0)
            pack_uint(pack, COLUMN_FILLS, (uint64_t)(CLAMP(box->fill, 0, 1) * FULL + 0.5));
        newest = MAX(newest, box->details);
        before_ns = track == TRACK_STATES ? box->end_ns : box->start_ns;
    }
}
