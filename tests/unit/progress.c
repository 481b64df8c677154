/* Progress is shown only for long work, and only on a terminal. */
#include "tool/util/progress.h"

#include <glib.h>
#include <pty.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

static void work(gulong duration_us)
{
    struct progress progress = progress_begin("Reading", 200);
    g_usleep(duration_us);
    progress_update(&progress, 50);
    progress_end(&progress);
}

/* What a child writes to its terminal. It may have that as plain output only, like a job in the
 * background. */
static char *terminal_text(gulong duration_us, bool owns_terminal)
{
    int terminal;
    pid_t child = forkpty(&terminal, NULL, NULL, NULL);
    if (child == 0) {
        g_setenv("TERM", "xterm", true);
        if (!owns_terminal && fork() != 0)
            _exit(wait(NULL) < 0);
        setpgid(0, 0);
        work(duration_us);
        _exit(0);
    }
    assert_true(child > 0);
    GString *text = g_string_new(NULL);
    for (char byte; read(terminal, &byte, 1) == 1;)
        g_string_append_c(text, byte);
    assert_int_equal(waitpid(child, NULL, 0), child);
    close(terminal);
    return g_string_free(text, false);
}

static void long_work_is_shown_and_then_erased(void **state)
{
    (void)state;
    g_autofree char *text = terminal_text(550000, true);
    assert_string_equal(text, "\r\033[KReading: 25%\r\033[K");
}

static void short_work_and_background_jobs_show_nothing(void **state)
{
    (void)state;
    g_autofree char *of_short = terminal_text(0, true);
    g_autofree char *of_background = terminal_text(550000, false);
    assert_string_equal(of_short, "");
    assert_string_equal(of_background, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_work_is_shown_and_then_erased),
        cmocka_unit_test(short_work_and_background_jobs_show_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
