/* One figure over the recordings of a side, and how far two such means can differ by chance. */
#pragma once

#include <stdbool.h>

/* A figure of one recording. */
struct measure {
    double value;
    double variance; /* from sampling; NAN if it is not known */
    /* Bounds on how much of the value an idle machine would not have had. */
    double delay_least;
    double delay_most;
};

struct series {
    unsigned count;
    struct measure sum;
    double squares; /* of the values */
};

void measure_add(struct measure *sum, struct measure part);
struct measure measure_scale(struct measure measure, double factor);

void series_add(struct series *series, struct measure measure);

/* The mean of each member. All are 0 for an empty series. */
struct measure series_mean(const struct series *series);

/* The sum of the squared distances of the values from their mean. */
double series_scatter(const struct series *series);

/* Whether there are enough recordings to show how runs differ. */
bool series_have_spread(const struct series sides[2]);

/* What noise almost never exceeds in the difference of the means; NAN if nothing tells. */
double series_margin(const struct series sides[2]);
