#include "tool/util/sigbus_guard.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

static void page_replace(int number, siginfo_t *info, __attribute__((unused)) void *context)
{
    static const char WARNING[] = "tacho: a file was cut short while it was being read; what was "
                                  "in its lost part is left out\n";
    static atomic_flag has_warned;
    uintptr_t page_bytes = (uintptr_t)getpagesize();
    void *page = (void *)((uintptr_t)info->si_addr / page_bytes * page_bytes);
    if (info->si_code != BUS_ADRERR ||
        mmap(page, page_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
             0) != page) {
        signal(number, SIG_DFL);
        raise(number);
    } else if (!atomic_flag_test_and_set(&has_warned)) {
        (void)!write(STDERR_FILENO, WARNING, sizeof WARNING - 1);
    }
}

void sigbus_guard_install(void)
{
    struct sigaction before;
    /* An ignored signal is something that `tacho run` must pass on as it found it. */
    if (sigaction(SIGBUS, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
        sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = page_replace, .sa_flags = SA_SIGINFO},
                  NULL);
}
