/* The findings of `tacho why`, as text and as JSON. */
#pragma once

#include "tool/analysis/why/why.h"
#include "tool/report/text/section.h"

void why_print(const struct why *why, struct page *page);

/* Adds the keys of the first finding, and `other_findings` with the same keys in each. */
void why_write(const struct why *why, struct json *json);
