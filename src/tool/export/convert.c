/* Converts samples, stacks and values to the simpler forms that several formats need. */
#include "tool/export/convert.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Weighted samples as counts.
 *
 * Processes of one recording can have different rates. The fastest loses no detail. */

enum {
    NS_PER_SECOND = 1000000000,
    UNSAMPLED_PERIOD_NS = 1000000,
    /* Keeps the size of an export in proportion to that of a recording with absurd weights. */
    COPIES_PER_SAMPLE = 256,
    SPARE_COPIES = 100000,
};

uint64_t sampling_period_ns(const struct recording *recording)
{
    uint32_t rate_hz = 0;
    for (guint i = 0; i < recording->processes->len; i++) {
        const struct process *process = recording->processes->pdata[i];
        rate_hz = MAX(rate_hz, process->rate_hz);
    }
    return rate_hz ? MAX(NS_PER_SECOND / rate_hz, 1) : UNSAMPLED_PERIOD_NS;
}

struct period_counter period_counter_new(struct recording *recording)
{
    struct period_counter counter = {sampling_period_ns(recording),
                                     g_new(uint64_t, recording->threads->len), SPARE_COPIES,
                                     recording};
    for (guint i = 0; i < recording->threads->len; i++)
        counter.carried_ns[i] = counter.period_ns / 2;
    return counter;
}

void period_counter_clear(struct period_counter *counter)
{
    g_free(counter->carried_ns);
}

uint64_t period_counter_add(struct period_counter *counter, const struct sample_event *sample)
{
    uint64_t *carried_ns = &counter->carried_ns[sample->thread->index];
    uint64_t total_ns = *carried_ns + sample->weight_ns;
    *carried_ns = total_ns % counter->period_ns;
    counter->copies_left += COPIES_PER_SAMPLE;
    uint64_t copies = MIN(total_ns / counter->period_ns, counter->copies_left);
    if (copies == counter->copies_left)
        recording_add_notice(counter->recording,
                             "Some samples stand for more periods than this format can repeat, so "
                             "its CPU times are too low.");
    counter->copies_left -= copies;
    return copies;
}

/* Stacks as locations. */

bool place_next(const struct stack **stack, GPtrArray *frames)
{
    g_ptr_array_set_size(frames, 0);
    while (*stack) {
        const struct frame *frame = (*stack)->frame;
        *stack = (*stack)->caller;
        if (frame->function->kind == FUNCTION_ZONE)
            continue;
        g_ptr_array_add(frames, (void *)frame);
        if (frame->inline_depth == 0)
            break;
    }
    return frames->len > 0;
}

/* Values as text. */

static char *real_text_new(double real)
{
    if (isnan(real))
        return g_strdup("NaN");
    if (isinf(real))
        return g_strdup(real < 0 ? "-Infinity" : "Infinity");
    g_autofree char *brief = g_strdup_printf("%.15g", real);
    return strtod(brief, NULL) == real ? g_steal_pointer(&brief) : g_strdup_printf("%.17g", real);
}

char *value_text_new(const struct value *value)
{
    switch (value->kind) {
    case TACHO_VALUE_INT:
        return g_strdup_printf("%" PRId64, value->integer);
    case TACHO_VALUE_UINT:
        return g_strdup_printf("%" PRIu64, value->natural);
    case TACHO_VALUE_BOOL:
        return g_strdup(value->natural ? "true" : "false");
    case TACHO_VALUE_DOUBLE:
        return real_text_new(value->real);
    case TACHO_VALUE_POINTER:
        return g_strdup_printf("0x%" PRIx64, value->natural);
    case TACHO_VALUE_TIME:
    case TACHO_VALUE_DURATION:
        return g_strdup_printf("%" PRId64 "ns", value->integer);
    default:
        return g_strdup(value->text);
    }
}
