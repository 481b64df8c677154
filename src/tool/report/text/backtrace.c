#include "tool/report/text/backtrace.h"

#include "tool/recording/python.h"
#include "tool/util/text.h"

enum {
    CYCLE_MAX_LINES = 256,
    FOLD_MIN_LINES = 4, /* fewer are clearer when they are written out */
};

/* Part of a stack, innermost first. */
struct run {
    const struct frame **frames;
    size_t count;
};

static GPtrArray *frames_between(const struct stack *inner, const struct stack *outer)
{
    GPtrArray *frames = g_ptr_array_new();
    for (; inner && inner != outer; inner = inner->caller) {
        if (inner->frame->function->kind != FUNCTION_ZONE)
            g_ptr_array_add(frames, (void *)inner->frame);
    }
    return frames;
}

/* How many frames after the first `length` go on repeating those. */
static size_t repeated_count(struct run run, size_t length)
{
    size_t count = 0;
    while (length + count < run.count && run.frames[length + count] == run.frames[count])
        count++;
    return count;
}

/* The length of the cycle at the start of the run that covers most of it, or 0. */
static size_t cycle_find(struct run run)
{
    size_t best = 0;
    size_t best_saved = FOLD_MIN_LINES - 1;
    for (size_t length = 1; length <= CYCLE_MAX_LINES && 2 * length <= run.count; length++) {
        size_t saved = repeated_count(run, length) / length * length;
        if (saved > best_saved) {
            best = length;
            best_saved = saved;
        }
    }
    return best;
}

static void line_add(GArray *lines, struct backtrace_line line)
{
    g_array_append_val(lines, line);
}

static size_t calls_in(struct run run)
{
    size_t calls = 0;
    for (size_t i = 0; i < run.count; i++)
        calls += run.frames[i]->inline_depth == 0;
    return calls;
}

/* `hidden_calls` repeat the cycle that reaches the frame at `gap`. Returns them if there is none.
 */
static uint64_t lines_add(GArray *lines, const GPtrArray *frames, size_t gap, uint64_t hidden_calls)
{
    for (size_t at = 0; at < frames->len;) {
        struct run run = {(const struct frame **)frames->pdata + at, frames->len - at};
        size_t length = cycle_find(run);
        for (size_t i = 0; i < MAX(length, 1); i++)
            line_add(lines, (struct backtrace_line){.frame = run.frames[i]});
        if (length == 0) {
            at++;
            continue;
        }
        size_t repeated = repeated_count(run, length);
        size_t calls = calls_in((struct run){run.frames, length});
        uint64_t repeats = repeated / length;
        if (at < gap && at + length + repeated >= gap && calls > 0 && hidden_calls % calls == 0) {
            repeats += hidden_calls / calls;
            hidden_calls = 0;
        }
        line_add(lines, (struct backtrace_line){.cycle_lines = length, .count = repeats});
        at += length + repeated / length * length;
    }
    return hidden_calls;
}

static GArray *lines_new(void)
{
    return g_array_new(false, false, sizeof(struct backtrace_line));
}

GArray *backtrace_new(const struct stack *stack)
{
    GArray *lines = lines_new();
    g_autoptr(GPtrArray) frames = frames_between(stack, NULL);
    lines_add(lines, frames, 0, 0);
    return lines;
}

GArray *backtrace_of_crash(const struct crash *crash)
{
    if (crash->gap_frames == 0)
        return backtrace_new(crash->stack);
    GArray *lines = lines_new();
    g_autoptr(GPtrArray) whole = frames_between(crash->stack, NULL);
    g_autoptr(GPtrArray) inner = frames_between(crash->stack, crash->gap_caller);
    if (crash->gap_is_recursion && lines_add(lines, whole, inner->len, crash->gap_frames) == 0)
        return lines;

    g_autoptr(GPtrArray) outer = frames_between(crash->gap_caller, NULL);
    g_array_set_size(lines, 0);
    lines_add(lines, inner, 0, 0);
    line_add(lines, (struct backtrace_line){.count = crash->gap_frames});
    lines_add(lines, outer, 0, 0);
    return lines;
}

char *backtrace_line_text(const struct backtrace_line *line)
{
    const struct frame *frame = line->frame;
    const char *plural = line->count == 1 ? "" : "s";
    if (!frame && line->cycle_lines == 0)
        return g_strdup_printf("… %s frame%s left out", text_count(line->count).text, plural);
    if (!frame && line->cycle_lines == 1)
        return g_strdup_printf("… that frame %s more times", text_count(line->count).text);
    if (!frame)
        return g_strdup_printf("… those %u frames %s more time%s", line->cycle_lines,
                               text_count(line->count).text, plural);
    if (!frame->file || frame->line == 0)
        return g_strdup(frame->function->name);
    const char *file = source_short_name(frame->file);
    return g_strdup_printf("%s at %s:%u", frame->function->name, file, frame->line);
}
