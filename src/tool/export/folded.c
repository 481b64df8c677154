/* Folded stacks: "main;serve;parse 12", one line for each distinct stack, in byte order.
 *
 * Samples differ in weight, so a count is the stack's time in sampling periods. Measured time is
 * in microseconds, and the heap in bytes.
 */
#include "tool/analysis/call_tree.h"
#include "tool/analysis/frames.h"
#include "tool/export/convert.h"
#include "tool/export/export.h"
#include "tool/export/line_sums.h"

#include <inttypes.h>
#include <string.h>

enum {
    NS_PER_US = 1000,
    MEMORY_BYTES = 32 << 20
};

struct gatherer {
    struct recording *recording;
    struct profile *profile; /* of the kept stacks, whose text is then made only once */
    struct line_sums *lines;
    GString *text;
    uint64_t total;
};

struct printer {
    FILE *stream;
    uint64_t unit;
    uint64_t carried;
};

/* Stacks that differ only in addresses or zones have the same text. */
static void add_line(struct gatherer *gatherer, const struct stack *stack, const char *state,
                     uint64_t weight)
{
    GString *text = g_string_truncate(gatherer->text, 0);
    folded_append(text, stack);
    if (state)
        folded_append_name(g_string_append_c(text, ';'), state);
    line_sums_add(gatherer->lines, text->str, weight);
}

static void add_charge(void *state, const struct charge *charge)
{
    struct gatherer *gatherer = state;
    const struct stack *stack = charge->stack;
    gatherer->total += charge->amount;
    if (stack_is_passing(stack))
        add_line(gatherer, stack, charge->state, charge->amount);
    else
        profile_add(gatherer->profile,
                    charge->state ? recording_label_state(gatherer->recording, stack, charge->state)
                                  : stack,
                    charge->amount);
}

static void add_kept(struct gatherer *gatherer)
{
    const GArray *weights = gatherer->profile->weights;
    for (guint i = 0; i < weights->len; i++) {
        uint64_t weight = g_array_index(weights, uint64_t, i);
        if (weight > 0)
            add_line(gatherer, gatherer->recording->stacks->pdata[i], NULL, weight);
    }
}

/* What rounding leaves over goes to the next line. So any run of lines, such as all that a function
 * calls, adds up to within one count of the truth, however many light stacks it has. */
static void print_line(void *state, const char *text, uint64_t weight)
{
    struct printer *printer = state;
    printer->carried += weight;
    uint64_t count = printer->carried / printer->unit;
    printer->carried %= printer->unit;
    if (count > 0 && printer->stream)
        fprintf(printer->stream, "%s %" PRIu64 "\n", text, count);
}

bool export_folded(struct recording *recording, const struct scope *scope,
                   const struct stack_view *view, FILE *stream, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    struct gatherer gatherer = {recording, profile_new(recording), line_sums_new(MEMORY_BYTES),
                                text, 0};
    struct charge_sink sink = {&gatherer, add_charge, .takes_passing_stacks = true};
    bool is_read = stack_view_read(view, recording, scope, &sink, error);
    if (gatherer.total == 0)
        stack_view_note_empty(view, recording);
    add_kept(&gatherer);
    profile_free(gatherer.profile);

    uint64_t unit = stack_view_is_of_heap(view) ? 1 : NS_PER_US;
    if (view->unit == CHARGE_SAMPLED_NS)
        unit = sampling_period_ns(recording);
    struct printer printer = {is_read ? stream : NULL, unit, .carried = unit / 2};
    return line_sums_finish(gatherer.lines, print_line, &printer, is_read ? error : NULL) &&
           is_read;
}
