/* Keeps the region from using up a limit on address space that the program sets on itself.
 *
 * A region cannot shrink, so the kernel is given a limit that is higher by what the region would
 * have lacked had the process started under it. The program, and what it execs, see the one that it
 * asked for.
 */
#undef _FILE_OFFSET_BITS /* it would give each pair of these functions one name */

#include "lib/interpose/essential/address_limit.h"

#include "lib/interpose/essential/wrap.h"

#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

REAL(prlimit)
REAL(setrlimit)
REAL(getrlimit)

/* They differ only while an allowance is in force. */
static struct {
    _Atomic rlim_t asked;
    _Atomic rlim_t given;
} soft, hard;

static struct rlimit limit_as_asked(struct rlimit limit)
{
    return (struct rlimit){limit.rlim_cur == soft.given ? soft.asked : limit.rlim_cur,
                           limit.rlim_max == hard.given ? hard.asked : limit.rlim_max};
}

static rlim_t allowance_add(rlim_t asked, rlim_t ceiling)
{
    rlim_t raised = asked + tacho_runtime_hooks_.region_excess_bytes(asked);
    return MAX(asked, MIN(raised, ceiling));
}

static int limit_set(struct rlimit asked, struct rlimit before)
{
    struct rlimit given = asked;
    /* A request to raise the hard limit, or one that makes no sense, is for the kernel to judge. */
    if (asked.rlim_cur <= asked.rlim_max) {
        given.rlim_max = allowance_add(asked.rlim_max, before.rlim_max);
        given.rlim_cur = allowance_add(asked.rlim_cur, given.rlim_max);
    }
    if (real_prlimit()(0, RLIMIT_AS, &given, NULL) != 0)
        return -1;
    /* Or this may be a child of vfork, whose variables are its parent's. */
    if (given.rlim_cur != asked.rlim_cur || given.rlim_max != asked.rlim_max) {
        soft.asked = asked.rlim_cur;
        soft.given = given.rlim_cur;
        hard.asked = asked.rlim_max;
        hard.given = given.rlim_max;
    }
    return 0;
}

static int limit_exchange(const struct rlimit *wanted, struct rlimit *before)
{
    struct rlimit found;
    if (real_prlimit()(0, RLIMIT_AS, NULL, &found) != 0)
        return -1;
    struct rlimit shown = limit_as_asked(found);
    if (wanted != NULL && limit_set(*wanted, found) != 0)
        return -1;
    if (before != NULL)
        *before = shown;
    return 0;
}

static bool limit_is_involved(int resource, bool is_change)
{
    return resource == RLIMIT_AS && (is_change || soft.given != 0);
}

WRAPPER int prlimit(pid_t pid, enum __rlimit_resource resource, const struct rlimit *wanted,
                    struct rlimit *before)
{
    return limit_is_involved(resource, wanted != NULL) && (pid == 0 || pid == getpid())
               ? limit_exchange(wanted, before)
               : real_prlimit()(pid, resource, wanted, before);
}

WRAPPER int setrlimit(__rlimit_resource_t resource, const struct rlimit *wanted)
{
    return limit_is_involved(resource, true) ? limit_exchange(wanted, NULL)
                                             : real_setrlimit()(resource, wanted);
}

WRAPPER int getrlimit(__rlimit_resource_t resource, struct rlimit *limit)
{
    return limit_is_involved(resource, false) ? limit_exchange(NULL, limit)
                                              : real_getrlimit()(resource, limit);
}

/* The same functions, on a 64-bit system. */

WRAPPER int prlimit64(pid_t pid, enum __rlimit_resource resource, const struct rlimit64 *wanted,
                      struct rlimit64 *before)
{
    return prlimit(pid, resource, (const struct rlimit *)wanted, (struct rlimit *)before);
}

WRAPPER int setrlimit64(__rlimit_resource_t resource, const struct rlimit64 *wanted)
{
    return setrlimit(resource, (const struct rlimit *)wanted);
}

WRAPPER int getrlimit64(__rlimit_resource_t resource, struct rlimit64 *limit)
{
    return getrlimit(resource, (struct rlimit *)limit);
}

void address_limit_restore(void)
{
    struct rlimit limit;
    if (soft.given == 0 || real_prlimit()(0, RLIMIT_AS, NULL, &limit) != 0)
        return;
    limit = limit_as_asked(limit);
    real_prlimit()(0, RLIMIT_AS, &limit, NULL);
}
