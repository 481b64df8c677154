/* Each distinct value is tested, and each numeric field by ranks. With so many tests some would
 * pass by luck, so p-values get a Bonferroni correction. */
#include "tool/analysis/why/correlations.h"

#include "tool/analysis/order.h"
#include "tool/analysis/why/finding.h"

#include <inttypes.h>

enum {
    OBSERVATIONS_MAX = 400000,
    VALUE_MAX_BYTES = 100,
    CORRELATIONS_MAX = 5
};

static const double MIN_SLOW_SHARE = 0.25;
static const double MIN_RANK_SHARE = 0.85; /* of pairs of a slow and a typical, ordered one way */

/* One value in one instance. Equal texts are the same pointer. */
struct observation {
    const struct why_instance *instance;
    const char *marker;
    const char *field;
    const char *text; /* NULL for a real number, or for the marker itself */
    double number;    /* NAN if it is none */
};

struct correlation_set {
    GStringChunk *texts;
    GArray *observations;
    bool has_overflowed;
};

struct correlation_set *correlations_new(GStringChunk *texts)
{
    struct correlation_set *set = g_new(struct correlation_set, 1);
    *set = (struct correlation_set){texts, g_array_new(false, false, sizeof(struct observation)),
                                    false};
    return set;
}

void correlations_free(struct correlation_set *set)
{
    g_array_unref(set->observations);
    g_free(set);
}

static const char *keep(struct correlation_set *set, const char *text)
{
    if (!text || strlen(text) <= VALUE_MAX_BYTES)
        return text ? g_string_chunk_insert_const(set->texts, text) : NULL;
    const char *end = g_utf8_find_prev_char(text, text + VALUE_MAX_BYTES);
    g_autofree char *start = g_strdup_printf("%.*s…", (int)(end - text), text);
    return g_string_chunk_insert_const(set->texts, start);
}

static void add_observation(struct correlation_set *set, struct observation observation)
{
    set->has_overflowed |= set->observations->len == OBSERVATIONS_MAX;
    if (set->has_overflowed)
        return;
    observation.marker = keep(set, observation.marker);
    observation.field = keep(set, observation.field);
    observation.text = keep(set, observation.text);
    g_array_append_val(set->observations, observation);
}

void correlations_add_marker(struct correlation_set *set, const struct why_instance *instance,
                             const char *name)
{
    add_observation(set, (struct observation){.instance = instance, .marker = name, .number = NAN});
}

void correlations_add_values(struct correlation_set *set, const struct why_instance *instance,
                             const char *name, const struct payload *payload)
{
    for (uint32_t i = 0; payload->type && i < payload->type->field_count; i++) {
        const struct value *value = &payload->values[i];
        char digits[24];
        struct observation observation = {instance, name, payload->type->fields[i].key, digits,
                                          NAN};
        switch (value->kind) {
        case TACHO_VALUE_INT:
        case TACHO_VALUE_DURATION:
            g_snprintf(digits, sizeof digits, "%" PRId64, value->integer);
            observation.number = (double)value->integer;
            break;
        case TACHO_VALUE_UINT:
            g_snprintf(digits, sizeof digits, "%" PRIu64, value->natural);
            observation.number = (double)value->natural;
            break;
        case TACHO_VALUE_POINTER:
            g_snprintf(digits, sizeof digits, "0x%" PRIx64, value->natural);
            break;
        case TACHO_VALUE_BOOL:
            observation.text = value->natural ? "true" : "false";
            break;
        case TACHO_VALUE_TEXT:
            observation.text = value->text;
            break;
        case TACHO_VALUE_DOUBLE:
            observation.text = NULL;
            observation.number = value->real;
            break;
        default:
            continue;
        }
        if (observation.text || isfinite(observation.number))
            add_observation(set, observation);
    }
}

static int compare_fields(const struct observation *a, const struct observation *b)
{
    return g_strcmp0(a->marker, b->marker) ?: g_strcmp0(a->field, b->field);
}

static int compare_values(const void *left, const void *right)
{
    const struct observation *a = left;
    const struct observation *b = right;
    return compare_fields(a, b)
               ?: (g_strcmp0(a->text, b->text)
                       ?: order_ascending((uintptr_t)a->instance, (uintptr_t)b->instance));
}

static int compare_numbers(const void *left, const void *right)
{
    double a = ((const struct observation *)left)->number;
    double b = ((const struct observation *)right)->number;
    return (a > b) - (a < b);
}

static struct why_correlation correlation_of(const struct observation *observation)
{
    return (struct why_correlation){
        .marker = observation->marker, .field = observation->field, .chance = 1};
}

/* Takes the observations of one value. */
static struct why_correlation test_value(const struct why_finding *finding,
                                         const struct observation *observations, guint count)
{
    double slow = 0;
    double typical = 0;
    for (guint i = 0; i < count; i++) {
        if (i == 0 || observations[i].instance != observations[i - 1].instance)
            *(observations[i].instance->is_slow ? &slow : &typical) += 1;
    }
    double slow_count = finding->slow.instances->len;
    double typical_count = finding->typical.instances->len;
    struct why_correlation correlation = correlation_of(observations);
    correlation.value = observations->text;
    correlation.slow = slow / slow_count;
    correlation.typical = typical / typical_count;
    if (correlation.slow >= MAX(MIN_SLOW_SHARE, 2 * correlation.typical) &&
        (observations->text || !observations->field))
        correlation.chance =
            chance_of_hits(slow, slow_count, (slow + typical) / (slow_count + typical_count));
    return correlation;
}

/* The largest number of each instance, in rising order. */
static GArray *rank_numbers(const struct observation *observations, guint count)
{
    g_autoptr(GArray) all = g_array_new(false, false, sizeof *observations);
    for (guint i = 0; i < count; i++) {
        if (!isnan(observations[i].number))
            g_array_append_val(all, observations[i]);
    }
    g_array_sort(all, compare_numbers);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GArray *largest = g_array_new(false, false, sizeof *observations);
    for (guint i = all->len; i-- > 0;) {
        const struct observation *observation = &g_array_index(all, struct observation, i);
        if (g_hash_table_add(seen, (void *)observation->instance))
            g_array_append_vals(largest, observation, 1);
    }
    g_array_sort(largest, compare_numbers);
    return largest;
}

static double median_of(const GArray *ranked, bool is_slow, guint count)
{
    const struct observation *observation = (const struct observation *)ranked->data;
    for (guint left = (count + 1) / 2; (left -= observation->instance->is_slow == is_slow) > 0;)
        observation++;
    return observation->number;
}

/* Takes the observations of one field. The Mann-Whitney U test, with ties counted as halves. */
static struct why_correlation test_numbers(const struct observation *observations, guint count)
{
    g_autoptr(GArray) ranked = rank_numbers(observations, count);
    const struct observation *all = (const struct observation *)ranked->data;
    guint slow = 0;
    guint typical = 0;
    double wins = 0;
    for (guint start = 0, end = 0; start < ranked->len; start = end) {
        guint tied_slow = 0;
        for (; end < ranked->len && all[end].number == all[start].number; end++)
            tied_slow += all[end].instance->is_slow;
        guint tied_typical = end - start - tied_slow;
        wins += tied_slow * (typical + tied_typical / 2.0);
        slow += tied_slow;
        typical += tied_typical;
    }
    struct why_correlation correlation = correlation_of(observations);
    double pairs = (double)slow * typical;
    if (pairs == 0 || MAX(wins, pairs - wins) < MIN_RANK_SHARE * pairs)
        return correlation;
    correlation.is_numeric = true;
    correlation.slow = median_of(ranked, true, slow);
    correlation.typical = median_of(ranked, false, typical);
    correlation.chance = erfc(fabs(wins - pairs / 2) / sqrt(pairs * (slow + typical + 1) / 6));
    return correlation;
}

/* The strongest correlation in the observations of one field. */
static struct why_correlation test_field(const struct why_finding *finding,
                                         const struct observation *observations, guint count)
{
    struct why_correlation best = correlation_of(observations);
    guint values = 0;
    for (guint start = 0, end = 0; start < count; start = end, values++) {
        while (end < count && observations[end].text == observations[start].text)
            end++;
        struct why_correlation correlation = test_value(finding, observations + start, end - start);
        best = correlation.chance < best.chance ? correlation : best;
    }
    best.chance *= values;
    struct why_correlation numeric = test_numbers(observations, count);
    bool prefers_value = best.slow > 0.8 || numeric.chance >= CHANCE_LIMIT;
    return best.chance < CHANCE_LIMIT && prefers_value ? best : numeric;
}

static int compare_correlations(const void *left, const void *right)
{
    double a = ((const struct why_correlation *)left)->chance;
    double b = ((const struct why_correlation *)right)->chance;
    return (a > b) - (a < b);
}

bool correlations_rank(struct correlation_set *set, struct why_finding *finding)
{
    if (set->has_overflowed || finding->typical.instances->len == 0)
        return !set->has_overflowed;
    g_array_sort(set->observations, compare_values);
    const struct observation *observations = (const struct observation *)set->observations->data;
    GArray *correlations = finding->correlations;
    for (guint start = 0, end = 0; start < set->observations->len; start = end) {
        while (end < set->observations->len &&
               compare_fields(&observations[start], &observations[end]) == 0)
            end++;
        struct why_correlation correlation = test_field(finding, observations + start, end - start);
        g_array_append_val(correlations, correlation);
    }
    g_array_sort(correlations, compare_correlations);
    guint kept = 0;
    while (kept < MIN(correlations->len, CORRELATIONS_MAX) &&
           g_array_index(correlations, struct why_correlation, kept).chance * correlations->len <
               CHANCE_LIMIT)
        kept++;
    g_array_set_size(correlations, kept);
    return true;
}
