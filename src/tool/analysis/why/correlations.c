/* Each distinct value is tested, and each numeric field by ranks. With so many tests some would
 * pass by luck, so the bar rises with their number. */
#include "tool/analysis/why/correlations.h"

#include "tool/analysis/order.h"
#include "tool/analysis/why/chance.h"

#include <inttypes.h>

enum {
    NOTES_MAX = 400000,
    VALUE_MAX_BYTES = 100,
    CORRELATIONS_MAX = 5
};

static const double MIN_SLOW_SHARE = 0.25;
static const double MIN_RANK_SHARE = 0.85; /* of pairs of a slow and a typical, ordered one way */

/* One value in one instance. Equal texts are the same pointer. */
struct note {
    const struct why_instance *instance;
    const char *marker;
    const char *field;
    const char *text; /* NULL for a real number, or for the marker itself */
    double number;    /* NAN if it is none */
};

struct correlation_book {
    GStringChunk *texts;
    GArray *notes;
    bool has_overflowed;
};

struct correlation_book *correlations_new(GStringChunk *texts)
{
    struct correlation_book *book = g_new(struct correlation_book, 1);
    *book = (struct correlation_book){texts, g_array_new(false, false, sizeof(struct note)), false};
    return book;
}

void correlations_free(struct correlation_book *book)
{
    g_array_unref(book->notes);
    g_free(book);
}

static const char *keep(struct correlation_book *book, const char *text)
{
    if (!text || strlen(text) <= VALUE_MAX_BYTES)
        return text ? g_string_chunk_insert_const(book->texts, text) : NULL;
    const char *end = g_utf8_find_prev_char(text, text + VALUE_MAX_BYTES);
    g_autofree char *start = g_strdup_printf("%.*s…", (int)(end - text), text);
    return g_string_chunk_insert_const(book->texts, start);
}

static void add_note(struct correlation_book *book, struct note note)
{
    book->has_overflowed |= book->notes->len == NOTES_MAX;
    if (book->has_overflowed)
        return;
    note.marker = keep(book, note.marker);
    note.field = keep(book, note.field);
    note.text = keep(book, note.text);
    g_array_append_val(book->notes, note);
}

void correlations_add_marker(struct correlation_book *book, const struct why_instance *instance,
                             const char *name)
{
    add_note(book, (struct note){.instance = instance, .marker = name, .number = NAN});
}

void correlations_add_values(struct correlation_book *book, const struct why_instance *instance,
                             const char *name, const struct payload *payload)
{
    for (uint32_t i = 0; payload->type && i < payload->type->field_count; i++) {
        const struct value *value = &payload->values[i];
        char digits[24];
        struct note note = {instance, name, payload->type->fields[i].key, digits, NAN};
        switch (value->kind) {
        case TACHO_VALUE_INT:
        case TACHO_VALUE_DURATION:
            g_snprintf(digits, sizeof digits, "%" PRId64, value->integer);
            note.number = (double)value->integer;
            break;
        case TACHO_VALUE_UINT:
            g_snprintf(digits, sizeof digits, "%" PRIu64, value->natural);
            note.number = (double)value->natural;
            break;
        case TACHO_VALUE_POINTER:
            g_snprintf(digits, sizeof digits, "0x%" PRIx64, value->natural);
            break;
        case TACHO_VALUE_BOOL:
            note.text = value->natural ? "true" : "false";
            break;
        case TACHO_VALUE_TEXT:
            note.text = value->text;
            break;
        case TACHO_VALUE_DOUBLE:
            note.text = NULL;
            note.number = value->real;
            break;
        default:
            continue;
        }
        if (note.text || isfinite(note.number))
            add_note(book, note);
    }
}

static int compare_fields(const struct note *a, const struct note *b)
{
    return g_strcmp0(a->marker, b->marker) ?: g_strcmp0(a->field, b->field);
}

static int compare_values(const void *left, const void *right)
{
    const struct note *a = left;
    const struct note *b = right;
    return compare_fields(a, b)
               ?: (g_strcmp0(a->text, b->text)
                       ?: order_ascending((uintptr_t)a->instance, (uintptr_t)b->instance));
}

static int compare_numbers(const void *left, const void *right)
{
    double a = ((const struct note *)left)->number;
    double b = ((const struct note *)right)->number;
    return (a > b) - (a < b);
}

static struct why_correlation correlation_of(const struct note *note)
{
    return (struct why_correlation){.marker = note->marker, .field = note->field, .chance = 1};
}

/* Takes the notes of one value. */
static struct why_correlation test_value(const struct why_finding *finding,
                                         const struct note *notes, guint count)
{
    double slow = 0;
    double typical = 0;
    for (guint i = 0; i < count; i++) {
        if (i == 0 || notes[i].instance != notes[i - 1].instance)
            *(notes[i].instance->is_slow ? &slow : &typical) += 1;
    }
    double slow_count = finding->slow.instances->len;
    double typical_count = finding->typical.instances->len;
    struct why_correlation correlation = correlation_of(notes);
    correlation.value = notes->text;
    correlation.slow = slow / slow_count;
    correlation.typical = typical / typical_count;
    if (correlation.slow >= MAX(MIN_SLOW_SHARE, 2 * correlation.typical) &&
        (notes->text || !notes->field))
        correlation.chance =
            chance_of_hits(slow, slow_count, (slow + typical) / (slow_count + typical_count));
    return correlation;
}

/* The largest number of each instance, in rising order. */
static GArray *rank_numbers(const struct note *notes, guint count)
{
    g_autoptr(GArray) all = g_array_new(false, false, sizeof *notes);
    for (guint i = 0; i < count; i++) {
        if (!isnan(notes[i].number))
            g_array_append_val(all, notes[i]);
    }
    g_array_sort(all, compare_numbers);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GArray *largest = g_array_new(false, false, sizeof *notes);
    for (guint i = all->len; i-- > 0;) {
        const struct note *note = &g_array_index(all, struct note, i);
        if (g_hash_table_add(seen, (void *)note->instance))
            g_array_append_vals(largest, note, 1);
    }
    g_array_sort(largest, compare_numbers);
    return largest;
}

static double median_of(const GArray *ranked, bool is_slow, guint count)
{
    const struct note *note = (const struct note *)ranked->data;
    for (guint left = (count + 1) / 2; (left -= note->instance->is_slow == is_slow) > 0;)
        note++;
    return note->number;
}

/* Takes the notes of one field. Mann and Whitney's test, with ties counted as halves. */
static struct why_correlation test_numbers(const struct note *notes, guint count)
{
    g_autoptr(GArray) ranked = rank_numbers(notes, count);
    const struct note *all = (const struct note *)ranked->data;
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
    struct why_correlation correlation = correlation_of(notes);
    double pairs = (double)slow * typical;
    if (pairs == 0 || MAX(wins, pairs - wins) < MIN_RANK_SHARE * pairs)
        return correlation;
    correlation.is_numeric = true;
    correlation.slow = median_of(ranked, true, slow);
    correlation.typical = median_of(ranked, false, typical);
    correlation.chance = erfc(fabs(wins - pairs / 2) / sqrt(pairs * (slow + typical + 1) / 6));
    return correlation;
}

/* The strongest correlation in the notes of one field. */
static struct why_correlation test_field(const struct why_finding *finding,
                                         const struct note *notes, guint count)
{
    struct why_correlation best = correlation_of(notes);
    guint values = 0;
    for (guint start = 0, end = 0; start < count; start = end, values++) {
        while (end < count && notes[end].text == notes[start].text)
            end++;
        struct why_correlation correlation = test_value(finding, notes + start, end - start);
        best = correlation.chance < best.chance ? correlation : best;
    }
    best.chance *= values;
    struct why_correlation numeric = test_numbers(notes, count);
    bool is_telling = best.slow > 0.8 || numeric.chance >= CHANCE_LIMIT;
    return best.chance < CHANCE_LIMIT && is_telling ? best : numeric;
}

static int compare_correlations(const void *left, const void *right)
{
    double a = ((const struct why_correlation *)left)->chance;
    double b = ((const struct why_correlation *)right)->chance;
    return (a > b) - (a < b);
}

bool correlations_rank(struct correlation_book *book, struct why_finding *finding)
{
    if (book->has_overflowed || finding->typical.instances->len == 0)
        return !book->has_overflowed;
    g_array_sort(book->notes, compare_values);
    const struct note *notes = (const struct note *)book->notes->data;
    GArray *correlations = finding->correlations;
    for (guint start = 0, end = 0; start < book->notes->len; start = end) {
        while (end < book->notes->len && compare_fields(&notes[start], &notes[end]) == 0)
            end++;
        struct why_correlation correlation = test_field(finding, notes + start, end - start);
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
