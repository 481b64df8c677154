/* The findings of `tacho why`, as text and as JSON. */
#pragma once

#include "tool/analysis/why/finding.h"
#include "tool/analysis/why/why.h"
#include "tool/report/text/section.h"

void why_print(const struct why *why, struct page *page);

/* Adds the keys of the first finding, and `other_findings` with the same keys in each. */
void why_write(const struct why *why, struct json *json);

/* The sentences of a finding, which the terminal and the HTML report share. Free each. */

/* "request: 10,000 recorded, median 210 us, max 12.3 ms" */
char *why_words_population(const struct why_finding *finding);

/* Which instances are slow, and by how much. */
char *why_words_comparison(const struct why_finding *finding);

/* "5.02 ms (96%) waiting for a lock in cache_get (cache.c:88)" */
char *why_words_cause(const struct why_finding *finding, const struct why_cause *cause);

struct why_detail {
    const char *label;
    char *text;
};

/* An array of struct why_detail: the cause's stack, zone, holder and evidence. */
GArray *why_words_details(const struct why_finding *finding, const struct why_cause *cause);

/* What the causes leave over, or that there are none. NULL if there is no slow instance. */
char *why_words_rest(const struct why_finding *finding);

char *why_words_correlation(const struct why_correlation *correlation);
