/* Gauges and counters, reduced to the lowest and highest level in each column of a chart. */
#pragma once

#include "tool/analysis/scope.h"
#include "tool/report/html/page.h"

bool html_put_tracks(struct json *json, struct recording *recording, const struct scope *scope,
                     GError **error);
