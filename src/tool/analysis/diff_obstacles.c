#include "tool/analysis/diff_obstacles.h"

#include "tool/analysis/diff_endings.h"

/* Recordings differ in length if they do by more than this ratio and this time. */
static const double MAX_LENGTH_RATIO = 1.1;
static const double LENGTH_SLACK_SECONDS = 0.05;

static bool either_has(const struct diff_side *const sides[2], enum side_figure figure)
{
    return sides[0]->figures[figure].count + sides[1]->figures[figure].count > 0;
}

static void samples_check(const struct diff_side *const sides[2], GArray *obstacles,
                          GArray *caveats)
{
    const struct diff_side *before = sides[0];
    const struct diff_side *after = sides[1];
    const char *lacking = before->without_samples ?: after->without_samples;
    if (lacking && (before->has_samples || after->has_samples)) {
        caveats_add(obstacles, "one_unsampled",
                    "%s has no CPU samples, and another recording has. Record all with the same "
                    "rate=.",
                    lacking);
        caveats_add(caveats, "one_unsampled",
                    "Only one side has CPU samples, so functions were not compared.");
    } else if (lacking && (before->is_cpu_sampled || after->is_cpu_sampled) &&
               g_hash_table_size(after->tables[SIDE_ZONES]) == 0) {
        caveats_add(obstacles, "unsampled",
                    "%s has no CPU samples or zones, and the kernel's count does not apply. Record "
                    "with rate= on.",
                    lacking);
    }
    double least = MIN(before->least_coverage, after->least_coverage);
    if (!lacking && least < MAX(before->least_coverage, after->least_coverage) / 2)
        caveats_add(obstacles, "unequal_coverage",
                    "Samples cover only %.0f%% of the CPU time of a recording %s, and far more on "
                    "the other side. `tacho report` says why.",
                    100 * least, least == before->least_coverage ? "before" : "after");
}

static void settings_check(const struct diff_side *const sides[2], GArray *obstacles,
                           GArray *caveats)
{
    const char *lacking = sides[0]->without_waits ?: sides[1]->without_waits;
    if (lacking && either_has(sides, SIDE_RUNNABLE_NS) && sides_have_samples(sides))
        caveats_add(obstacles, "one_without_waits",
                    "%s has no waits, and another recording has. Record all with the same wall=.",
                    lacking);
    else if (sides_know(sides, SIDE_ELAPSED_NS) && !sides_know(sides, SIDE_RUNNABLE_NS))
        caveats_add(caveats, "without_waits",
                    "Not every recording has its waits, so they were not compared, and time off "
                    "the CPU there is put down to a busy machine.");
    lacking = sides[0]->without_heap ?: sides[1]->without_heap;
    if (lacking && either_has(sides, SIDE_LIVE_BYTES))
        caveats_add(obstacles, "one_without_heap",
                    "%s has no heap profile, and another recording has. Record all with the same "
                    "heap=.",
                    lacking);
}

/* Whoever asks for --per run says that both did the same work. */
static void lengths_check(const struct diff_side *const sides[2], GArray *obstacles,
                          GArray *caveats)
{
    double before = diff_side_mean(sides[0], SIDE_SECONDS);
    double after = diff_side_mean(sides[1], SIDE_SECONDS);
    if (sides[0]->question->basis != DIFF_PER_RUN || !sides_are_open_ended(sides) ||
        MAX(before, after) <= MAX_LENGTH_RATIO * MIN(before, after) + LENGTH_SLACK_SECONDS)
        return;
    static const char TEXT[] =
        "The recordings are of running programs and differ in length. Use --per second or --per "
        "ZONE, or --per run if they did the same work.";
    caveats_add(caveats, "unequal_lengths", TEXT);
    if (!sides[0]->question->is_basis_chosen && (sides[0]->was_cut || sides[1]->was_cut))
        caveats_add(obstacles, "unequal_lengths", TEXT);
}

void obstacles_find(const struct diff_side *const sides[2], const GArray *endings,
                    GArray *obstacles, GArray *caveats)
{
    for (int side = 0; side < 2; side++) {
        const GArray *own = sides[side]->obstacles;
        for (guint i = 0; i < own->len; i++) {
            const struct caveat *obstacle = &g_array_index(own, struct caveat, i);
            caveats_add(obstacles, obstacle->kind, "%s", obstacle->text);
        }
    }
    for (guint i = 0; i < endings->len; i++) {
        const struct ending_change *end = &g_array_index(endings, struct ending_change, i);
        if (end->spoils_before && sides[0]->question->basis == DIFF_PER_RUN)
            caveats_add(obstacles, "failed_before",
                        "%s %s before, so that side may have done less work. Record it again.",
                        end->program, end->ending);
    }
    samples_check(sides, obstacles, caveats);
    settings_check(sides, obstacles, caveats);
    if (!endings_have_new_failure(endings))
        lengths_check(sides, obstacles, caveats);
}
