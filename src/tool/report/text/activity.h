/* The screen of `tacho top`, as text and as JSON. */
#pragma once

#include "tool/analysis/activity.h"
#include "tool/util/json.h"
#include "tool/util/page.h"

/* In at most `lines` lines, if that is enough for a row of each table. */
void activity_print(const struct activity *activity, struct page *page, size_t lines);
void activity_write(const struct activity *activity, struct json *json);
