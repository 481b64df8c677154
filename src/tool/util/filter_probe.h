/* The command may itself run under a seccomp filter that kills, as in a hardened service. */
#pragma once

#include <stdbool.h>

/* Whether making the system call would not kill the command. Under a filter, a child tries it once
 * with arguments of -1, which the call must refuse. Sets errno to EPERM if it returns false. */
bool system_call_is_survivable(long number);
