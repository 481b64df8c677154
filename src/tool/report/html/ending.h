/* How processes ended, if not in good order: crashes, deadlocks and each thread's last moments, in
 * the words of the text report. */
#pragma once

#include "tool/analysis/summary.h"
#include "tool/report/html/page.h"

/* The summary needs SUMMARY_CPU, SUMMARY_ZONES and SUMMARY_HANGS. */
void html_put_ending(struct html_page *page, const struct summary *summary);
