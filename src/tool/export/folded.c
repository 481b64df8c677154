/* Folded stacks: "main;serve;parse 12", one line for each distinct stack, in byte order.
 *
 * Samples differ in weight, so a count is the stack's time in sampling periods. Measured time is
 * in microseconds, and the heap in bytes.
 */
#include "tool/analysis/call_tree.h"
#include "tool/analysis/frames.h"
#include "tool/export/convert.h"
#include "tool/export/export.h"

#include <inttypes.h>
#include <string.h>

enum {
    NS_PER_US = 1000
};

struct gatherer {
    struct recording *recording;
    struct profile *profile;
};

struct printer {
    FILE *stream;
    uint64_t unit;
    uint64_t carried;
};

static void add_charge(void *state, const struct charge *charge)
{
    const struct gatherer *gatherer = state;
    const struct stack *stack = charge->stack;
    if (charge->state)
        stack = recording_label_state(gatherer->recording, stack, charge->state);
    profile_add(gatherer->profile, stack, charge->amount);
}

static int compare_text(const void *a, const void *b, void *unused)
{
    (void)unused;
    return strcmp(a, b);
}

/* Maps text to its weight. Stacks that differ only in addresses or zones have the same text. */
static GTree *merge_by_text(const struct profile *profile)
{
    GTree *lines = g_tree_new_full(compare_text, NULL, g_free, g_free);
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < profile->weights->len; i++) {
        uint64_t weight = g_array_index(profile->weights, uint64_t, i);
        if (weight == 0)
            continue;
        folded_append(g_string_truncate(text, 0), profile->recording->stacks->pdata[i]);
        uint64_t *total = g_tree_lookup(lines, text->str);
        if (!total) {
            total = g_new0(uint64_t, 1);
            g_tree_insert(lines, g_strdup(text->str), total);
        }
        *total += weight;
    }
    return lines;
}

/* What rounding leaves over goes to the next line. So any run of lines, such as all that a function
 * calls, adds up to within one count of the truth, however many light stacks it has. */
static gboolean print_line(void *text, void *weight, void *state)
{
    struct printer *printer = state;
    printer->carried += *(const uint64_t *)weight;
    uint64_t count = printer->carried / printer->unit;
    printer->carried %= printer->unit;
    if (count > 0)
        fprintf(printer->stream, "%s %" PRIu64 "\n", (const char *)text, count);
    return FALSE;
}

bool export_folded(struct recording *recording, const struct scope *scope,
                   const struct stack_view *view, FILE *stream, GError **error)
{
    struct gatherer gatherer = {recording, profile_new(recording)};
    bool is_read = stack_view_read(view, recording, scope,
                                   &(struct charge_sink){&gatherer, add_charge}, error);
    if (gatherer.profile->total == 0)
        stack_view_note_empty(view, recording);
    if (is_read) {
        g_autoptr(GTree) lines = merge_by_text(gatherer.profile);
        uint64_t unit = stack_view_is_of_heap(view) ? 1 : NS_PER_US;
        if (view->unit == CHARGE_SAMPLED_NS)
            unit = sampling_period_ns(recording);
        struct printer printer = {stream, unit, .carried = unit / 2};
        g_tree_foreach(lines, print_line, &printer);
    }
    profile_free(gatherer.profile);
    return is_read;
}
