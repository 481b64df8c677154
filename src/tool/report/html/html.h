/* Reports as one web page. web/ has its source, and web/src/data.d.ts the data that goes into it.
 */
#pragma once

#include "tool/analysis/diff.h"
#include "tool/report/html/source.h"

/* Each writes to `path`, or to standard output for "-". `name` says what the recording is.
 * `source` may be NULL. */
bool html_save_report(struct recording *recording, const struct scope *scope, const char *name,
                      const struct source_request *source, const char *path, GError **error);
bool html_save_diff(const struct diff *diff, const char *const names[2], const char *path,
                    GError **error);
