#include "common/interpreter/weave.h"

#include <sys/param.h>

/* Merges from the outermost end, so that it needs no second array. Zones are then placed by `cfa`
 * too, so an interpreted frame takes that of the native frame that runs it. */
void trace_weave(struct unwind_trace *native, const struct unwind_trace *interpreted)
{
    size_t total = native->count + interpreted->count;
    size_t native_left = native->count;
    size_t interpreted_left = interpreted->count;
    uintptr_t cfa = UINTPTR_MAX;
    while (interpreted_left > 0) {
        struct unwind_frame next = interpreted->frames[interpreted_left - 1];
        if (native_left > 0 && native->frames[native_left - 1].cfa > next.cfa) {
            next = native->frames[--native_left];
            cfa = next.cfa;
        } else {
            interpreted_left--;
            next.cfa = cfa;
        }
        size_t at = native_left + interpreted_left;
        if (at < native->capacity)
            native->frames[at] = next;
    }
    native->count = MIN(total, native->capacity);
    if (total > native->capacity || interpreted->end == STACK_TOO_DEEP)
        native->end = STACK_TOO_DEEP;
}
