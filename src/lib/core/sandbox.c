#include "lib/core/sandbox.h"

#include "common/unwind/arch.h"

#include <errno.h>
#include <sys/prctl.h>

static bool has_inherited;

void sandbox_detect(void)
{
    has_inherited = arch_syscall(SYS_prctl, (long[6]){PR_GET_SECCOMP}) != 0;
}

/* Those of Tacho's calls that a hardened service may not make. */
static bool is_beyond_service(long number)
{
    return number == SYS_perf_event_open || number == SYS_mincore || number == SYS_sched_setattr;
}

bool sandbox_allows(long number)
{
    return !has_inherited || !is_beyond_service(number);
}

long sandbox_syscall(long number, const long arguments[static 6])
{
    return sandbox_allows(number) ? arch_syscall(number, arguments) : -EPERM;
}
