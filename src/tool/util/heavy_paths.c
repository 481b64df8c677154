#include "tool/util/heavy_paths.h"

#include <glib.h>
#include <string.h>

enum {
    PROBES = 3,
    COUNTERS_PER_PATH = 16,
    HEAVY_PER_TRUNK = 32,
    GRADES = 1 << 15,
};

struct heavy_paths {
    size_t mask;
    float *counters;  /* until it is settled */
    uint8_t *classes; /* from then on: each counter's enum path_class */
};

/* The finalizer of SplitMix64. */
uint64_t path_step_key(uint32_t depth, uint32_t label)
{
    uint64_t key = (uint64_t)depth << 32 | label;
    key = (key ^ key >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    key = (key ^ key >> 27) * UINT64_C(0x94d049bb133111eb);
    return key ^ key >> 31;
}

struct heavy_paths *heavy_paths_new(size_t most)
{
    size_t count = (size_t)1 << g_bit_storage(MAX(most, 1) * COUNTERS_PER_PATH - 1);
    struct heavy_paths paths = {.mask = count - 1, .counters = g_new0(float, count)};
    return g_memdup2(&paths, sizeof paths);
}

void heavy_paths_free(struct heavy_paths *paths)
{
    g_free(paths->counters);
    g_free(paths->classes);
    g_free(paths);
}

static size_t probe(const struct heavy_paths *paths, uint64_t key, unsigned number)
{
    return (key + number * (key >> 32 | 1)) & paths->mask;
}

void heavy_paths_add(struct heavy_paths *paths, uint64_t key, uint64_t weight)
{
    float least = G_MAXFLOAT;
    for (unsigned i = 0; i < PROBES; i++)
        least = MIN(least, paths->counters[probe(paths, key, i)]);
    for (unsigned i = 0; i < PROBES; i++) {
        float *counter = &paths->counters[probe(paths, key, i)];
        *counter = MAX(*counter, least + (float)weight);
    }
}

/* The upper bits of a positive float rise with it, in steps of under 1%. */
static unsigned grade_of(float counter)
{
    uint32_t bits;
    memcpy(&bits, &counter, sizeof bits);
    return bits >> 16;
}

/* The lowest grade that has only the counters of `count` paths above it. */
static unsigned grade_under(const uint32_t *histogram, size_t count)
{
    unsigned grade = GRADES - 1;
    for (size_t above = 0; grade > 0 && above + histogram[grade] <= count * PROBES; grade--)
        above += histogram[grade];
    return grade;
}

void heavy_paths_settle(struct heavy_paths *paths, size_t count)
{
    g_autofree float *counters = g_steal_pointer(&paths->counters);
    g_autofree uint32_t *histogram = g_new0(uint32_t, GRADES);
    for (size_t i = 0; i <= paths->mask; i++)
        histogram[grade_of(counters[i])]++;
    unsigned light = grade_under(histogram, count);
    unsigned heavy = grade_under(histogram, count / HEAVY_PER_TRUNK);
    paths->classes = g_malloc(paths->mask + 1);
    for (size_t i = 0; i <= paths->mask; i++)
        paths->classes[i] = (grade_of(counters[i]) > light) + (grade_of(counters[i]) > heavy);
}

enum path_class heavy_paths_class(const struct heavy_paths *paths, uint64_t key)
{
    enum path_class class = PATH_TRUNK;
    for (unsigned i = 0; i < PROBES; i++)
        class = MIN(class, paths->classes[probe(paths, key, i)]);
    return class;
}
