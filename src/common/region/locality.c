#include "common/region/locality.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool identity_is_of_this_boot(const struct process_identity *identity)
{
    char boot_id[36]; /* a UUID */
    if (identity->machine != OWN_MACHINE)
        return false;
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool is_same = read(fd, boot_id, sizeof boot_id) == sizeof boot_id &&
                   memcmp(boot_id, identity->boot_id, sizeof boot_id) == 0;
    close(fd);
    return is_same;
}

bool identity_is_local(const struct process_identity *identity)
{
    struct stat namespace;
    return stat("/proc/self/ns/pid", &namespace) == 0 &&
           namespace.st_ino == identity->pid_namespace && identity_is_of_this_boot(identity);
}
