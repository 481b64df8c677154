/* A comparison, as text and as JSON. */
#pragma once

#include "tool/analysis/diff.h"
#include "tool/report/text/section.h"

/* `names` say what the two sides are. */
void diff_print(const struct diff *diff, const char *const names[2], size_t limit,
                struct page *page);
void diff_write(const struct diff *diff, const char *const names[2], size_t limit,
                struct json *json);
