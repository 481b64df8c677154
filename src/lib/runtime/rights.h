/* The system calls that change the rights of the calling thread alone. */
#pragma once

#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static inline __attribute__((always_inline)) bool call_changes_rights(long number, long first)
{
    switch (number) {
    case SYS_prctl:
        return (int)first == PR_SET_KEEPCAPS || (int)first == PR_SET_SECUREBITS ||
               (int)first == PR_CAPBSET_DROP || (int)first == PR_CAP_AMBIENT ||
               (int)first == PR_SET_NO_NEW_PRIVS;
    case SYS_capset:
    case SYS_landlock_restrict_self:
    case SYS_setgid:
    case SYS_setgroups:
    case SYS_setregid:
    case SYS_setresgid:
    case SYS_setresuid:
    case SYS_setreuid:
    case SYS_setuid:
        return true;
    default:
        return false;
    }
}
