#include "tool/cli/top_screen.h"

#include "tool/cli/pacing.h"

#include <curses.h>
#include <locale.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    KEY_CHECK_NS = 50000000
};

static SCREEN *screen;

bool screen_open(void)
{
    if (!isatty(STDOUT_FILENO) || g_strcmp0(g_getenv("TERM"), "dumb") == 0)
        return false;
    /* Like the other commands, it prints UTF-8 whatever the locale. */
    setlocale(LC_CTYPE, "C.UTF-8");
    screen = newterm(NULL, stdout, stdin);
    if (!screen)
        return false;
    cbreak();
    noecho();
    nodelay(stdscr, true);
    curs_set(0);
    return true;
}

void screen_close(void)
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

bool screen_show(const struct activity *activity, uint64_t pause_ns)
{
    draw(activity);
    uint64_t end_ns = pacing_now_ns() + pause_ns;
    for (uint64_t now_ns; (now_ns = pacing_now_ns()) < end_ns;) {
        int key = isatty(STDIN_FILENO) ? getch() : ERR;
        if (key == KEY_RESIZE)
            draw(activity);
        if (key == 'q' || key == 'Q' ||
            !pacing_pause(key == ERR ? MIN(end_ns - now_ns, KEY_CHECK_NS) : 0))
            return false;
    }
    return true;
}
