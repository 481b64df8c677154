/* The client's side of common/format/mailbox.h. */
#pragma once

#include "tool/capture/target.h"

/* Has a live process apply `settings`, and waits until it has. Returns what the process says had
 * no effect, which is usually "", or NULL if it refused or did not answer in time. */
char *request_send(const struct target *target, const char *settings, uint64_t timeout_ns,
                   GError **error);
