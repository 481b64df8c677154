/* tacho top: shows what live processes are doing. */
#include <curses.h>
#include <locale.h>
#include <stdlib.h>
#include <unistd.h>

#include "tool/capture/watch.h"
#include "tool/cli/attach.h"
#include "tool/cli/command.h"
#include "tool/cli/input.h"
#include "tool/report/text/activity.h"
#include "tool/symbols/symbols.h"
#include "tool/util/progress.h"

/* The terminal that `tacho top` takes over. There is one at most. */

enum {
    KEY_CHECK_NS = 50000000
};

static SCREEN *screen;

/* Returns false if the user interrupts. */
static bool polling_pause(struct family *family, uint64_t pause_ns)
{
    uint64_t end_ns = pacing_now_ns() + pause_ns;
    for (;;) {
        uint64_t poll_ns = family_poll(family);
        uint64_t now_ns = pacing_now_ns();
        if (!pacing_pause(now_ns < end_ns ? MIN(poll_ns, end_ns - now_ns) : 0))
            return false;
        if (now_ns >= end_ns)
            return true;
    }
}

/* Returns false if standard output is not a terminal that can be drawn on. */
static bool screen_open(void)
{
    if (!isatty(STDOUT_FILENO) || g_strcmp0(g_getenv("TERM"), "dumb") == 0)
        return false;
    /* Like the other commands, it prints UTF-8 whatever the locale. Without this one, curses would
     * spell out the bytes. */
    if (!setlocale(LC_CTYPE, "C.UTF-8"))
        return false;
    screen = newterm(NULL, stdout, stdin);
    if (!screen)
        return false;
    cbreak();
    noecho();
    nodelay(stdscr, true);
    curs_set(0);
    return true;
}

static void screen_close(void)
{
    endwin();
    delscreen(screen);
}

static char **lines_of(const struct activity *activity)
{
    char *text = NULL;
    size_t size_bytes;
    struct page page = {.stream = open_memstream(&text, &size_bytes), .columns = (size_t)COLS};
    if (activity)
        activity_print(activity, &page, (size_t)LINES);
    else
        page_print(&page, "", "Measuring. Press q to quit.");
    fclose(page.stream);
    char **lines = g_strsplit(text, "\n", -1);
    free(text);
    return lines;
}

static void draw(const struct activity *activity)
{
    g_auto(GStrv) lines = lines_of(activity);
    erase();
    for (int y = 0; y < LINES && lines[y]; y++) {
        mvaddstr(y, 0, lines[y]);
        if (y > 0 && *lines[y - 1] == '\0')
            mvchgat(y, 0, -1, A_REVERSE, 0, NULL);
    }
    refresh();
}

/* Draws the activity, which may be NULL, and keeps it fitted to the window for `pause_ns`. Returns
 * false if the user quits. */
static bool screen_show(struct family *family, const struct activity *activity, uint64_t pause_ns)
{
    draw(activity);
    uint64_t end_ns = pacing_now_ns() + pause_ns;
    for (uint64_t now_ns; (now_ns = pacing_now_ns()) < end_ns;) {
        int key = isatty(STDIN_FILENO) ? getch() : ERR;
        if (key == KEY_RESIZE)
            draw(activity);
        if (key == 'q' || key == 'Q' ||
            !polling_pause(family, key == ERR ? MIN(end_ns - now_ns, KEY_CHECK_NS) : 0))
            return false;
    }
    return true;
}

/* The command. */

enum {
    KEY_JSON = 0x100,
    PLAIN_LINES = 50,
    DEFAULT_RATE_HZ = 200,
};

struct top {
    struct attachment attachment;
    uint64_t interval_ns;
    uint64_t count;
    bool is_json;

    struct family *family;
    bool has_screen;
    struct page page;
    struct activity_baseline baseline;
};

static const struct argp_option OPTIONS[] = {
    {"interval", 'd', "TIME", 0, "Refresh this often (default: 1s)", 0},
    {"count", 'n', "N", 0, "Print N refreshes one after another, and stop", 0},
    {"json", KEY_JSON, NULL, 0, "Print each refresh as a JSON object on one line", 0},
    {0},
};

static const char HELP[] =
    "Examples:\n"
    "  tacho top 4242\n"
    "  tacho top 4242 -n 1 --interval 5s --json\n"
    "\n"
    "Shows the threads, zones and hot functions of any processes that you may inspect, and of "
    "their descendants. Press q to quit. When the output is "
    "not a terminal, refreshes are printed one after another.\v"
    "Percentages of CPU are of one core. Those of threads are the kernel's count, and those of "
    "functions come from samples, at 200 Hz for a process without a region. Calls/s and Mean count "
    "every call. "
    "p50, p99 and Max cover the share under Recorded, which leaves out calls under a threshold and "
    "those that the ring no longer held.";

static error_t option_parse(int key, char *value, struct argp_state *state)
{
    struct top *top = state->input;
    switch (key) {
    case 'd':
        top->interval_ns = option_positive_duration(state, "--interval", value);
        return 0;
    case 'n':
        top->count = option_count(state, "--count", value);
        return 0;
    case KEY_JSON:
        top->is_json = true;
        return 0;
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &top->attachment;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static void print(struct top *top, const struct activity *activity)
{
    if (top->is_json) {
        struct json *json = json_new(stdout, JSON_COMPACT);
        activity_write(activity, json);
        json_finish(json);
        putchar('\n');
    } else {
        page_gap(&top->page);
        activity_print(activity, &top->page, PLAIN_LINES);
    }
    fflush(stdout);
}

/* The first poll only sets the baseline. Returns whether to go on. */
static bool show(struct top *top, const struct activity *activity, uint64_t look)
{
    if (top->has_screen)
        return screen_show(top->family, look > 0 ? activity : NULL, top->interval_ns);
    if (look > 0)
        print(top, activity);
    return look < top->count && !ferror(stdout) && polling_pause(top->family, top->interval_ns);
}

static void screen_leave(struct top *top)
{
    if (top->has_screen)
        screen_close();
    top->has_screen = false;
}

static void refresh_all(struct top *top, struct watch *watch, GError **error)
{
    struct cpu_meter *meter = cpu_meter_new();
    bool goes_on = true;
    for (uint64_t look = 0; goes_on; look++) {
        family_poll(top->family);
        bool is_alive = family_is_alive(top->family);
        cpu_meter_read(meter, family_processes(top->family));
        struct recording *recording = watch_take(watch, error);
        struct activity *activity =
            recording ? activity_new(recording, meter, &top->baseline, error) : NULL;
        if (activity && !is_alive) {
            screen_leave(top);
            process_end_announce(activity->process);
        }
        goes_on = activity && is_alive && show(top, activity, look);
        g_clear_pointer(&activity, activity_free);
        recording_close(recording);
    }
    cpu_meter_free(meter);
}

static void run(struct top *top, GError **error)
{
    struct symbolizer *symbolizer = symbolizer_new();
    struct resolver resolver = symbolizer_resolver(symbolizer);
    struct watch *watch = watch_family_new(top->family, &resolver, error);
    if (watch) {
        family_notice_announce(top->family);
        progress_silence();
        top->page = page_open(stdout);
        top->has_screen = !top->is_json && top->count == UINT64_MAX && screen_open();
        if (top->has_screen)
            pacing_catch_signals();
        refresh_all(top, watch, error);
        screen_leave(top);
        family_notice_announce(top->family);
        watch_free(watch);
    }
    activity_baseline_clear(&top->baseline);
    symbolizer_free(symbolizer);
}

int command_top(int argc, char **argv, GError **error)
{
    const struct argp_child children[] = {
        ATTACHMENT_OPTIONS[0], {.argp = &interpreter_frames_argp}, {0}};
    const struct argp argp = {.options = OPTIONS,
                              .parser = option_parse,
                              .args_doc = "PID...",
                              .doc = HELP,
                              .children = children};
    struct top top = {
        .attachment.rate_hz = DEFAULT_RATE_HZ, .interval_ns = 1000000000, .count = UINT64_MAX};
    arguments_parse(&argp, argc, argv, 0, &top);
    struct family *family = attachment_open(&top.attachment, error);
    if (!family)
        return EXIT_FAILURE;
    top.family = family;
    top.baseline.head_pid = family_head(family)->pid;
    run(&top, error);
    family_free(family);
    return *error ? EXIT_FAILURE : EXIT_SUCCESS;
}
