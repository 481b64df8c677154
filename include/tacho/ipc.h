/* Messages between processes, which the Firefox Profiler shows in its IPC track. Include <tacho.h>
 * instead.
 *
 *     TACHO_MARK_IPC("resize", TACHO_IPC_SEND, child_pid, message.number);
 *     TACHO_MARK_IPC("resize", TACHO_IPC_RECEIVE, getppid(), message.number);
 *
 * Each step is an instant marker. The steps of one message have the same name and number, which no
 * other message from that process to the other may have. As in markers.h, arguments are evaluated
 * only while markers are recorded, on any thread and in signal handlers.
 */
#ifndef TACHO_IPC_H
#define TACHO_IPC_H

#include <tacho/categories.h>
#include <tacho/markers.h>

/* In their order. The three in the middle are optional, for threads that do others' I/O. */
enum {
    TACHO_IPC_SEND,
    TACHO_IPC_WRITE_START,
    TACHO_IPC_WRITE_END,
    TACHO_IPC_READ_END,
    TACHO_IPC_RECEIVE,

    TACHO_IPC_SYNC = 8 /* add it to a step if the sender waits for a reply */
};

TACHO_MARKER_TYPE(tacho_ipc_marker_,
                  ("tacho.ipc", .category = &tacho_category_ipc,
                   .table_label = "{step} {number}, other process {other_pid}"),
                  TACHO_TEXT("step", .label = "Step", .format = TACHO_FORMAT_UNIQUE_STRING),
                  TACHO_U32("other_pid", .label = "Other process", .format = TACHO_FORMAT_STRING),
                  TACHO_U64("number", .label = "Number", .format = TACHO_FORMAT_STRING),
                  TACHO_BOOL("sync", .label = "Synchronous"));

#define TACHO_MARK_IPC(name, step, other_pid, number) \
    TACHO_EMIT_(name, &tacho_ipc_marker_, tacho_mark_ipc_, step, other_pid, number)
#define TACHO_MARK_IPC_WITH(name, options, step, other_pid, number) \
    TACHO_EMIT_WITH_(name, &tacho_ipc_marker_, options, tacho_mark_ipc_, step, other_pid, number)

TACHO_INLINE_ void tacho_mark_ipc_(tacho_site_ *site, const tacho_marker_options *options, int step,
                                   int other_pid, uint64_t number)
{
    const char *const steps[TACHO_IPC_SYNC] = {"send", "write start", "write end", "read end",
                                               "receive"};
    const tacho_value values[] = {tacho_text(steps[step & (TACHO_IPC_SYNC - 1)]),
                                  tacho_uint(TACHO_CAST_(uint32_t, other_pid)), tacho_uint(number),
                                  tacho_bool((step & TACHO_IPC_SYNC) != 0)};
    tacho_mark(site, options, values, sizeof values / sizeof *values);
}

#endif
