/* Tells a difference from luck. */
#pragma once

#include <math.h>

/* A difference counts if luck would give it less often than this. */
static const double CHANCE_LIMIT = 0.001;

/* An upper bound (Chernoff's) on the chance of at least `hits` in `tries`, each with chance `p`. It
 * is exact when all are hits. */
static inline double chance_of_hits(double hits, double tries, double p)
{
    if (hits <= tries * p)
        return 1;
    double misses = tries - hits;
    double surprise = hits * log(hits / (tries * p));
    if (misses > 0)
        surprise += misses * log(misses / (tries * (1 - p)));
    return exp(-surprise);
}
