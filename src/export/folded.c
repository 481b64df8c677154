/* Folded stacks: "main;serve;parse 12", one line for each distinct on-CPU stack, in byte order.
 *
 * Samples differ in weight, so a count is the stack's time in sampling periods.
 */
#include "analysis/folded.h"
#include "analysis/profile.h"
#include "export/export.h"
#include "export/period.h"

#include <inttypes.h>
#include <string.h>

struct printer {
    FILE *stream;
    uint64_t period_ns;
    uint64_t carried_ns;
};

static void add_sample(void *state, const struct sample_event *sample)
{
    if (sample->state == SAMPLE_CPU)
        profile_add(state, sample->stack, sample->weight_ns);
}

static int compare_text(const void *a, const void *b, void *unused)
{
    (void)unused;
    return strcmp(a, b);
}

/* Maps text to its weight. Stacks that differ only in addresses or zones have the same text. */
static GTree *merge_by_text(const struct profile *cpu)
{
    GTree *lines = g_tree_new_full(compare_text, NULL, g_free, g_free);
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < cpu->weights->len; i++) {
        uint64_t weight_ns = g_array_index(cpu->weights, uint64_t, i);
        if (weight_ns == 0)
            continue;
        folded_append(g_string_truncate(text, 0), cpu->recording->stacks->pdata[i]);
        uint64_t *total_ns = g_tree_lookup(lines, text->str);
        if (!total_ns) {
            total_ns = g_new0(uint64_t, 1);
            g_tree_insert(lines, g_strdup(text->str), total_ns);
        }
        *total_ns += weight_ns;
    }
    return lines;
}

/* What rounding leaves over goes to the next line. So any run of lines, such as all that a function
 * calls, adds up to within one count of the truth, however many light stacks it has. */
static gboolean print_line(void *text, void *weight_ns, void *state)
{
    struct printer *printer = state;
    printer->carried_ns += *(const uint64_t *)weight_ns;
    uint64_t count = printer->carried_ns / printer->period_ns;
    printer->carried_ns %= printer->period_ns;
    if (count > 0)
        fprintf(printer->stream, "%s %" PRIu64 "\n", (const char *)text, count);
    return FALSE;
}

bool export_folded(struct recording *recording, const struct scope *scope, FILE *stream,
                   GError **error)
{
    struct profile *cpu = profile_new(recording);
    struct visitor visitor = {.state = cpu, .sample = add_sample};
    bool is_read = recording_read(recording, &scope->filter, &visitor, error);
    if (is_read) {
        g_autoptr(GTree) lines = merge_by_text(cpu);
        uint64_t period_ns = sampling_period_ns(recording);
        struct printer printer = {stream, period_ns, .carried_ns = period_ns / 2};
        g_tree_foreach(lines, print_line, &printer);
    }
    profile_free(cpu);
    return is_read;
}
