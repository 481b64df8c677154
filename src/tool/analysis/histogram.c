/* A value's bucket is its leading eight bits and the number of bits after them. */
#include "tool/analysis/histogram.h"

#include "common/format/buffer.h"
#include "common/format/cursor.h"
#include "common/format/percentile.h"
#include "tool/analysis/order.h"

#include <errno.h>
#include <glib.h>
#include <stdlib.h>

enum {
    STEP_BITS = 7,
    STEPS = 1 << STEP_BITS, /* buckets to a power of two */
    BUCKET_COUNT = (64 - STEP_BITS + 1) * STEPS,
    FIRST_ROOM = 2,
    FREE_ROOM = 32, /* values that a histogram can keep without asking its store */
};

static size_t charge_for(uint32_t room)
{
    return room > FREE_ROOM ? room * sizeof(uint64_t) : 0;
}

/* Returns false if the store cannot pay for the change. */
static bool store_trade(struct histogram_store *store, size_t old_bytes, size_t new_bytes)
{
    if (store && store->free_bytes + old_bytes < new_bytes)
        return false;
    if (store)
        store->free_bytes = store->free_bytes + old_bytes - new_bytes;
    return true;
}

static void move_to_buckets(struct histogram *histogram)
{
    store_trade(histogram->store, charge_for(histogram->value_room), charge_for(BUCKET_COUNT));
    histogram->buckets = g_new0(uint64_t, BUCKET_COUNT);
    for (size_t i = 0; i < histogram->value_count; i++)
        histogram->buckets[bucket_of(histogram->values[i], STEP_BITS)]++;
    g_clear_pointer(&histogram->values, g_free);
}

static void spill(struct histogram *histogram)
{
    struct buffer packed = {0};
    for (size_t i = 0; i < histogram->value_count; i++)
        buffer_put_uint(&packed, histogram->values[i]);
    if (packed.failed)
        histogram->store->scratch.failure = ENOMEM;
    scratch_push(&histogram->store->scratch, &histogram->spilled, packed.data, packed.size);
    buffer_free(&packed);
    histogram->value_count = 0;
}

static bool has_spilled(const struct histogram *histogram)
{
    return histogram->spilled.size_bytes > 0;
}

/* Out of line, to keep the common case short. */
static __attribute__((noinline)) void make_room(struct histogram *histogram)
{
    uint32_t room = MAX(FIRST_ROOM, 2 * histogram->value_room);
    if (histogram->value_count == HISTOGRAM_EXACT_VALUES) {
        move_to_buckets(histogram);
    } else if (!has_spilled(histogram) &&
               store_trade(histogram->store, charge_for(histogram->value_room), charge_for(room))) {
        histogram->values = g_renew(uint64_t, histogram->values, room);
        histogram->value_room = room;
    } else {
        spill(histogram);
    }
}

void histogram_add(struct histogram *histogram, uint64_t value)
{
    if (!histogram->buckets && histogram->value_count == histogram->value_room)
        make_room(histogram);
    if (histogram->buckets) {
        histogram->buckets[bucket_of(value, STEP_BITS)]++;
    } else {
        histogram->values[histogram->value_count++] = value;
        histogram->is_sorted = false;
    }

    histogram->min = histogram->count == 0 ? value : MIN(histogram->min, value);
    histogram->max = MAX(histogram->max, value);
    histogram->sum += value;
    histogram->count++;
}

void histogram_clear(struct histogram *histogram)
{
    store_trade(histogram->store,
                charge_for(histogram->buckets ? BUCKET_COUNT : histogram->value_room), 0);
    g_free(histogram->values);
    g_free(histogram->buckets);
    *histogram = (struct histogram){0};
}

static int compare_values(const void *left, const void *right)
{
    return order_ascending(*(const uint64_t *)left, *(const uint64_t *)right);
}

static uint64_t kept_value_at(struct histogram *histogram, uint64_t rank)
{
    if (!histogram->is_sorted)
        qsort(histogram->values, histogram->count, sizeof(uint64_t), compare_values);
    histogram->is_sorted = true;
    return histogram->values[rank - 1];
}

static uint64_t bucket_value_at(const struct histogram *histogram, uint64_t rank)
{
    size_t bucket = 0;
    for (; rank > histogram->buckets[bucket]; bucket++)
        rank -= histogram->buckets[bucket];
    return CLAMP(bucket_middle(bucket, STEP_BITS), histogram->min, histogram->max);
}

/* The same values in a histogram without a store. */
static struct histogram histogram_load(const struct histogram *histogram)
{
    struct histogram whole = {0};
    for (size_t i = 0; i < histogram->value_count; i++)
        histogram_add(&whole, histogram->values[i]);
    g_autoptr(GByteArray) packed = g_byte_array_new();
    for (struct scratch_stack rest = histogram->spilled;
         scratch_pop(&histogram->store->scratch, &rest, packed);)
        for (struct cursor values = cursor_make(packed->data, packed->len);
             cursor_has_more(&values);)
            histogram_add(&whole, cursor_uint(&values));
    return whole;
}

static uint64_t percentile_in_memory(struct histogram *histogram, double percent)
{
    uint64_t rank = percentile_rank(histogram->count, percent);
    if (rank == 1)
        return histogram->min;
    if (rank >= histogram->count)
        return histogram->max;
    return histogram->buckets ? bucket_value_at(histogram, rank) : kept_value_at(histogram, rank);
}

uint64_t histogram_percentile(struct histogram *histogram, double percent)
{
    if (!has_spilled(histogram))
        return percentile_in_memory(histogram, percent);
    struct histogram whole = histogram_load(histogram);
    uint64_t value = percentile_in_memory(&whole, percent);
    histogram_clear(&whole);
    return value;
}
