/* Keeps Tacho's threads out of the way of changes of user, and from keeping rights that the program
 * has dropped.
 *
 * glibc has every thread repeat a change of ids, and aborts if their results differ. They can if
 * their capabilities do, so Tacho's threads then leave for the call.
 */
#include "lib/interpose/essential/wrap.h"

#include <grp.h>
#include <linux/capability.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): parameters and arguments bring their own. */
#define WRAP_SETXID(name, parameters, arguments)                                                 \
    REAL(name)                                                                                   \
    WRAPPER int name parameters                                                                  \
    {                                                                                            \
        bool has_left =                                                                          \
            tacho_runtime_hooks_.service_would_differ() && tacho_runtime_hooks_.service_leave(); \
        int result = real_##name() arguments;                                                    \
        if (has_left)                                                                            \
            tacho_runtime_hooks_.service_return();                                               \
        return result;                                                                           \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

WRAP_SETXID(setuid, (uid_t id), (id))
WRAP_SETXID(setgid, (gid_t id), (id))
WRAP_SETXID(seteuid, (uid_t id), (id))
WRAP_SETXID(setegid, (gid_t id), (id))
WRAP_SETXID(setreuid, (uid_t real, uid_t effective), (real, effective))
WRAP_SETXID(setregid, (gid_t real, gid_t effective), (real, effective))
WRAP_SETXID(setresuid, (uid_t real, uid_t effective, uid_t saved), (real, effective, saved))
WRAP_SETXID(setresgid, (gid_t real, gid_t effective, gid_t saved), (real, effective, saved))
WRAP_SETXID(setgroups, (size_t count, const gid_t *groups), (count, groups))
WRAP_SETXID(initgroups, (const char *user, gid_t group), (user, group))

int capset(cap_user_header_t header, const struct __user_cap_data_struct *sets);
REAL(capset)

WRAPPER int capset(cap_user_header_t header, const struct __user_cap_data_struct *sets)
{
    int result = real_capset()(header, sets);
    if (result == 0)
        tacho_runtime_hooks_.rights_changed();
    return result;
}
