/* What a zone costs on this processor before anything is recorded. Its last line is the time of two
 * clock reads, for those who measure in another process. */
#include "floor/calls.h"
#include "measure.h"

#include <stdio.h>

static void calls_run(size_t times)
{
    for (size_t i = 0; i < times; i++)
        floor_end(floor_begin());
}

int main(void)
{
    measure(&(struct workload){"two calls that only read the clock", calls_run, 0}, 1, 1);
    printf("%.2f\n", measure_clocks_ns());
    return 0;
}
