#include "tool/export/line_sums.h"

#include "tool/export/spool.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

enum {
    LINE_OVERHEAD_BYTES = 96,
    MERGED_RUNS = 16, /* this many of one level make one of the next, so few files are open */
};

/* A file of sorted lines, each after its weight. */
struct run {
    FILE *file;
    unsigned level;
    char *line;
    size_t capacity;
    const char *text; /* NULL at the end */
    uint64_t weight;
};

struct line_sums {
    GTree *lines; /* the weight of each text */
    size_t used_bytes;
    size_t memory_bytes;
    GArray *runs; /* highest level first */
    int failure;  /* an errno value */
};

static int compare_text(const void *a, const void *b, void *unused)
{
    (void)unused;
    return strcmp(a, b);
}

static void run_close(void *data)
{
    struct run *run = data;
    fclose(run->file);
    free(run->line);
}

struct line_sums *line_sums_new(size_t memory_bytes)
{
    struct line_sums sums = {.lines = g_tree_new_full(compare_text, NULL, g_free, g_free),
                             .memory_bytes = memory_bytes,
                             .runs = g_array_new(false, false, sizeof(struct run))};
    g_array_set_clear_func(sums.runs, run_close);
    return g_memdup2(&sums, sizeof sums);
}

static void run_advance(struct line_sums *sums, struct run *run)
{
    ssize_t length = getline(&run->line, &run->capacity, run->file);
    run->text = NULL;
    if (length > 0) {
        char *space;
        run->line[length - 1] = '\0';
        run->weight = strtoull(run->line, &space, 10);
        run->text = space + 1;
    } else if (!feof(run->file)) {
        sums->failure = errno;
    }
}

static void run_write(void *file, const char *text, uint64_t weight)
{
    fprintf(file, "%" PRIu64 " %s\n", weight, text);
}

/* Gives the sums of the runs from `first` on, and removes those. */
static void runs_merge(struct line_sums *sums, guint first, line_taker *take, void *state)
{
    struct run *begin = &g_array_index(sums->runs, struct run, first);
    struct run *end = begin + (sums->runs->len - first);
    for (struct run *run = begin; run < end; run++)
        run_advance(sums, run);
    for (;;) {
        struct run *least = NULL;
        for (struct run *run = begin; run < end; run++) {
            int order = !run->text ? 1 : least ? strcmp(run->text, least->text) : -1;
            if (order < 0) {
                least = run;
            } else if (order == 0) {
                least->weight += run->weight;
                run_advance(sums, run);
            }
        }
        if (!least)
            break;
        take(state, least->text, least->weight);
        run_advance(sums, least);
    }
    g_array_set_size(sums->runs, first);
}

static void lines_give(struct line_sums *sums, line_taker *take, void *state)
{
    for (GTreeNode *node = g_tree_node_first(sums->lines); node; node = g_tree_node_next(node))
        take(state, g_tree_node_key(node), *(const uint64_t *)g_tree_node_value(node));
    g_tree_remove_all(sums->lines);
    sums->used_bytes = 0;
}

/* Level 0 is made of the lines in memory, and any other of the latest runs. */
static void run_add(struct line_sums *sums, unsigned level)
{
    struct run run = {.file = scratch_open(), .level = level};
    if (!run.file) {
        sums->failure = errno;
        return;
    }
    if (level == 0)
        lines_give(sums, run_write, run.file);
    else
        runs_merge(sums, sums->runs->len - MERGED_RUNS, run_write, run.file);
    if (ferror(run.file) || fseek(run.file, 0, SEEK_SET) != 0)
        sums->failure = errno;
    g_array_append_val(sums->runs, run);
}

static bool level_is_full(const GArray *runs, unsigned level)
{
    return runs->len >= MERGED_RUNS &&
           g_array_index(runs, struct run, runs->len - MERGED_RUNS).level == level;
}

static void spill(struct line_sums *sums)
{
    run_add(sums, 0);
    for (unsigned level = 0; !sums->failure && level_is_full(sums->runs, level); level++)
        run_add(sums, level + 1);
}

void line_sums_add(struct line_sums *sums, const char *text, uint64_t weight)
{
    if (sums->failure)
        return;
    uint64_t *sum = g_tree_lookup(sums->lines, text);
    if (!sum) {
        g_tree_insert(sums->lines, g_strdup(text), sum = g_new0(uint64_t, 1));
        sums->used_bytes += strlen(text) + LINE_OVERHEAD_BYTES;
    }
    *sum += weight;
    if (sums->used_bytes > sums->memory_bytes)
        spill(sums);
}

bool line_sums_finish(struct line_sums *sums, line_taker *take, void *state, GError **error)
{
    if (!sums->failure && sums->runs->len > 0)
        run_add(sums, 0);
    if (!sums->failure && sums->runs->len > 0)
        runs_merge(sums, 0, take, state);
    else if (!sums->failure)
        lines_give(sums, take, state);
    int failure = sums->failure;
    g_tree_destroy(sums->lines);
    g_array_unref(sums->runs);
    g_free(sums);
    return failure == 0 || scratch_fail(failure, error);
}
