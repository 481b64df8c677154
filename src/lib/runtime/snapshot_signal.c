#include "lib/runtime/snapshot_signal.h"

#include "lib/core/catalogue.h"
#include "lib/runtime/snapshots.h"

#include <signal.h>

static int taken;
static struct sigaction action_before;

static void on_signal(int signal)
{
    snapshots_trigger((struct trigger_entry){.kind = TRIGGER_SIGNAL, .signal = (uint64_t)signal});
}

/* A handler that the program has put in its place stays. */
static void signal_give_back(void)
{
    struct sigaction current;
    if (taken != 0 && sigaction(taken, NULL, &current) == 0 && current.sa_handler == on_signal)
        sigaction(taken, &action_before, NULL);
    taken = 0;
}

void snapshot_signal_configure(int signal, int sampler_signal)
{
    if (signal == taken)
        return;
    signal_give_back();
    if (signal == 0 || sigaction(signal, NULL, &action_before) != 0)
        return;
    if (signal == sampler_signal ||
        (action_before.sa_handler != SIG_DFL && action_before.sa_handler != SIG_IGN)) {
        catalogue_notice("snapshot_signal= was ignored, because the program or the sampler uses "
                         "that signal; choose another.");
        return;
    }
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    if (sigaction(signal, &action, NULL) == 0)
        taken = signal;
}
