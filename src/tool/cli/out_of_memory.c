/* GLib reports a failed allocation as a fatal log message. But making that message allocates too,
 * some libraries abort or use the null pointer, and the stack can fail to grow. So a fatal signal
 * is also examined: it has this cause if little more can be mapped. */
#include "tool/cli/out_of_memory.h"

#include <errno.h>
#include <glib.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    PROBE_BYTES = 16 << 20, /* more than a new thread's stack */
    HANDLER_STACK_BYTES = 64 << 10,
};

_Noreturn static void give_up(void)
{
    static const char MESSAGE[] =
        "tacho: out of memory; raise the limit (`ulimit -v`, `ulimit -d`), or read a shorter "
        "recording\n";
    (void)!write(STDERR_FILENO, MESSAGE, sizeof MESSAGE - 1);
    _exit(EXIT_FAILURE);
}

static bool is_memory_exhausted(void)
{
    void *probe =
        mmap(NULL, PROBE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return probe == MAP_FAILED && errno == ENOMEM;
}

static void on_fatal_log(const char *domain, GLogLevelFlags level, const char *message, void *data)
{
    if (strstr(message, "failed to allocate") || g_str_equal(message, "out of memory") ||
        is_memory_exhausted())
        give_up();
    g_log_default_handler(domain, level, message, data);
}

static void on_fatal_signal(int number)
{
    if (is_memory_exhausted())
        give_up();
    signal(number, SIG_DFL);
    raise(number);
}

void out_of_memory_guard_install(void)
{
    GLogLevelFlags levels = G_LOG_LEVEL_ERROR | G_LOG_FLAG_FATAL;
    g_log_set_handler("GLib", levels, on_fatal_log, NULL);
    g_log_set_handler(NULL, levels, on_fatal_log, NULL);

    static char stack[HANDLER_STACK_BYTES];
    stack_t had;
    if (sigaltstack(NULL, &had) == 0 && had.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);

    static const int SIGNALS[] = {SIGSEGV, SIGABRT, SIGTRAP};
    struct sigaction guard = {.sa_handler = on_fatal_signal, .sa_flags = SA_ONSTACK};
    for (size_t i = 0; i < G_N_ELEMENTS(SIGNALS); i++) {
        struct sigaction before;
        /* `tacho run` passes an ignored signal on, and a sanitizer keeps its handler. */
        if (sigaction(SIGNALS[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(SIGNALS[i], &guard, NULL);
    }
}
