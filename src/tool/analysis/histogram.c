/* A value's bucket is its leading eight bits and the number of bits after them. */
#include "tool/analysis/histogram.h"

#include "common/format/percentile.h"
#include "tool/analysis/order.h"

#include <glib.h>
#include <stdlib.h>

enum {
    STEP_BITS = 7,
    STEPS = 1 << STEP_BITS, /* buckets to a power of two */
    BUCKET_COUNT = (64 - STEP_BITS + 1) * STEPS
};

static void move_to_buckets(struct histogram *histogram)
{
    histogram->buckets = g_new0(uint64_t, BUCKET_COUNT);
    for (size_t i = 0; i < histogram->count; i++)
        histogram->buckets[bucket_of(histogram->values[i], STEP_BITS)]++;
    g_clear_pointer(&histogram->values, g_free);
}

static void keep_value(struct histogram *histogram, uint64_t value)
{
    uint64_t count = histogram->count;
    bool is_full = (count & (count - 1)) == 0; /* the room is a power of two */
    if (is_full)
        histogram->values = g_renew(uint64_t, histogram->values, MAX(1, 2 * count));
    histogram->values[count] = value;
    histogram->is_sorted = false;
}

void histogram_add(struct histogram *histogram, uint64_t value)
{
    if (histogram->count == HISTOGRAM_EXACT_VALUES)
        move_to_buckets(histogram);
    if (histogram->buckets)
        histogram->buckets[bucket_of(value, STEP_BITS)]++;
    else
        keep_value(histogram, value);

    histogram->min = histogram->count == 0 ? value : MIN(histogram->min, value);
    histogram->max = MAX(histogram->max, value);
    histogram->sum += value;
    histogram->count++;
}

void histogram_clear(struct histogram *histogram)
{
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

uint64_t histogram_percentile(struct histogram *histogram, double percent)
{
    uint64_t rank = percentile_rank(histogram->count, percent);
    if (rank == 1)
        return histogram->min;
    if (rank >= histogram->count)
        return histogram->max;
    return histogram->buckets ? bucket_value_at(histogram, rank) : kept_value_at(histogram, rank);
}
