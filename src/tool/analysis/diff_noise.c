#include "tool/analysis/diff_noise.h"

#include <glib.h>
#include <math.h>

/* Sampling noise exceeds this many standard errors once in 2,000 tries, and a profile has a few
 * hundred functions that matter. */
static const double STANDARD_ERRORS = 3.5;

void measure_add(struct measure *sum, struct measure part)
{
    sum->value += part.value;
    sum->variance += part.variance;
    sum->delay_least += part.delay_least;
    sum->delay_most += part.delay_most;
}

struct measure measure_scale(struct measure measure, double factor)
{
    return (struct measure){measure.value * factor, measure.variance * factor * factor,
                            measure.delay_least * factor, measure.delay_most * factor};
}

void series_add(struct series *series, struct measure measure)
{
    series->count++;
    measure_add(&series->sum, measure);
    series->squares += measure.value * measure.value;
}

struct measure series_mean(const struct series *series)
{
    double count = MAX(series->count, 1);
    const struct measure *sum = &series->sum;
    return (struct measure){sum->value / count, sum->variance / count, sum->delay_least / count,
                            sum->delay_most / count};
}

bool series_have_spread(const struct series sides[2])
{
    return MIN(sides[0].count, sides[1].count) > 0 && MAX(sides[0].count, sides[1].count) > 1;
}

/* The 99.5th percentile of Student's t. Its logarithm is nearly linear in 1 / freedom. */
static double student_quantile(double freedom)
{
    static const struct {
        double freedom;
        double quantile;
    } POINTS[] = {{1, 63.657}, {2, 9.925},  {3, 5.841},  {4, 4.604},
                  {6, 3.707},  {10, 3.169}, {20, 2.845}, {INFINITY, 2.576}};
    size_t next = 1;
    while (POINTS[next].freedom < freedom)
        next++;
    double from = 1 / POINTS[next - 1].freedom;
    double share = (from - 1 / freedom) / (from - 1 / POINTS[next].freedom);
    return pow(POINTS[next - 1].quantile, 1 - share) * pow(POINTS[next].quantile, share);
}

double series_scatter(const struct series *series)
{
    return MAX(series->squares - series->sum.value * series->sum.value / series->count, 0);
}

static double run_variance(const struct series *series)
{
    return series_scatter(series) / (series->count - 1);
}

/* Welch's interval. A side with one recording is taken to vary as the other does. */
static double spread_margin(const struct series sides[2])
{
    if (sides[0].count == 1 || sides[1].count == 1) {
        const struct series *many = &sides[sides[0].count == 1];
        return student_quantile(many->count - 1) *
               sqrt(run_variance(many) * (1 + 1.0 / many->count));
    }
    double a = run_variance(&sides[0]) / sides[0].count;
    double b = run_variance(&sides[1]) / sides[1].count;
    if (a + b == 0)
        return 0;
    double freedom =
        (a + b) * (a + b) / (a * a / (sides[0].count - 1) + b * b / (sides[1].count - 1));
    return student_quantile(freedom) * sqrt(a + b);
}

double series_margin(const struct series sides[2])
{
    double variance = 0;
    for (int side = 0; side < 2; side++)
        variance += series_mean(&sides[side]).variance / MAX(sides[side].count, 1);
    double margin = STANDARD_ERRORS * sqrt(variance);
    return series_have_spread(sides) ? fmax(margin, spread_margin(sides)) : margin;
}
