/* Prints each link of a recording: kind, waiter, waker or peer, start, end and the waker's stack,
 * between tabs. With a second argument it prints each wake: name, time and how many were skipped.
 */
#include "tool/analysis/frames.h"
#include "tool/analysis/links/links.h"
#include "tool/analysis/links/records.h"
#include "tool/recording/read/recording.h"

#include <inttypes.h>
#include <stdio.h>

static void add_marker(void *links, const struct marker_event *marker)
{
    links_add_marker(links, marker);
}

static void wake_print(void *unused, const struct marker_event *marker)
{
    (void)unused;
    enum wake_kind kind;
    if (wake_kind_of(marker, &kind))
        printf("%s\t%" PRId64 "\t%" PRId64 "\n", marker->name, marker->start_ns,
               field_number(marker, WAKE_FIELD_SKIPPED, 0));
}

static void link_print(const struct link *link)
{
    g_autoptr(GString) stack = g_string_new(NULL);
    if (link->waker_stack)
        folded_append(stack, link->waker_stack);
    printf("%s\t%s\t%s\t%" PRId64 "\t%" PRId64 "\t%s\n", link_kind_name(link->kind),
           link->waiter->name, link->waker ? link->waker->name : link->peer, link->start_ns,
           link->end_ns, stack->str);
}

int main(int argc, char **argv)
{
    struct recording *recording = argc >= 2 ? recording_open(argv[1], NULL, NULL) : NULL;
    if (!recording)
        return 1;
    struct links *links = links_new(recording, NULL);
    struct visitor visitor = {
        .state = links, .marker = argc > 2 ? wake_print : add_marker, .shows_evidence = true};
    bool is_whole = recording_read(recording, &FILTER_ALL, &visitor, NULL) && links_finish(links);
    for (guint i = 0; is_whole && i < recording->threads->len; i++) {
        SPANS_EACH(span, links_of_waiter(links, recording->threads->pdata[i]), INT64_MIN, INT64_MAX)
            link_print(span->item);
    }
    links_free(links);
    recording_close(recording);
    return !is_whole;
}
