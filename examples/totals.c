/* Counts calls and time with no recording, and prints them for each round of work. */
#include <stdio.h>
#include <stdlib.h>
#include <tacho.h>

static int compare(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

static int handle(const char *route, int size)
{
    TACHO_TOTAL_HISTOGRAM("request");
    TACHO_TOTAL_NAMED(route);

    int values[1000];
    for (int i = 0; i < size; i++)
        values[i] = i * 7919 % size;
    TACHO_TOTAL_STATEMENT("sort", qsort(values, size, sizeof *values, compare));
    return TACHO_TOTAL_EXPRESSION("format", snprintf(NULL, 0, "%d", values[size / 2]));
}

static void print(const tacho_totals *totals)
{
    for (size_t i = 0; i < tacho_totals_count(totals); i++) {
        const tacho_total *total = tacho_totals_at(totals, i);
        printf("%-8s %5llu calls, %7.2f us each\n", tacho_total_name(total),
               (unsigned long long)tacho_total_calls(total),
               tacho_total_average_seconds(total) * 1e6);
    }
    const tacho_total *request = tacho_totals_find(totals, "request");
    printf("p99 of a request: %.2f us\n\n", tacho_total_percentile_seconds(request, 99) * 1e6);
}

int main(void)
{
    if (tacho_start("totals=only") != 0)
        fprintf(stderr, "no totals: %s\n", tacho_error());

    tacho_totals *before = NULL;
    for (int round = 1; round <= 2; round++) {
        for (int i = 0; i < 500 * round; i++)
            i % 10 == 0 ? handle("/search", 1000) : handle("/home", 20);

        tacho_totals *now = tacho_totals_snapshot();
        tacho_totals *recent = tacho_totals_subtract(now, before);
        print(recent);
        tacho_totals_free(recent);
        tacho_totals_free(before);
        before = now;
    }
    tacho_totals_free(before);
    return 0;
}
