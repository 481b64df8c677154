/* The findings of `tacho why`, as text and as JSON. */
#pragma once

#include "analysis/view/view.h"
#include "analysis/why/why.h"

void why_print(const struct why *why, struct page *page);

/* Adds the keys of the first finding, and `other_findings` with the same keys in each. */
void why_write(const struct why *why, struct json *json);
