#include "lib/runtime/identity.h"

#include "common/format/clock.h"
#include "lib/core/procfs.h"
#include "lib/core/sparse.h"

#include <fcntl.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

/* A copy, because programs write over their arguments. */
static char command[REGION_COMMAND_BYTES] BULKY;
static uint32_t command_bytes;

void identity_remember_arguments(int argc, char **argv)
{
    for (int i = 0; i < argc && argv[i] != NULL && command_bytes < sizeof command; i++) {
        size_t length = strnlen(argv[i], sizeof command - command_bytes - 1);
        memcpy(command + command_bytes, argv[i], length);
        command_bytes += (uint32_t)length + 1;
    }
}

uint64_t identity_new_region_id(void)
{
    uint64_t id;
    if (getrandom(&id, sizeof id, GRND_INSECURE) == sizeof id)
        return id;
    return clock_ns(CLOCK_REALTIME) ^ (uint64_t)getpid() << 42;
}

static void identity_fill_image(struct process_identity *identity)
{
    procfs_read_line(AT_FDCWD, "/proc/sys/kernel/random/boot_id", identity->boot_id,
                     sizeof identity->boot_id);
    gethostname(identity->host, sizeof identity->host - 1);
    if (readlink("/proc/self/exe", identity->executable, sizeof identity->executable - 1) < 0)
        memcpy(identity->executable, command, strnlen(command, sizeof identity->executable - 1));
    identity->machine = OWN_MACHINE;
    identity->command_bytes = command_bytes;
    memcpy(identity->command, command, command_bytes);
}

void identity_fill(struct process_identity *identity, const struct process_identity *parent)
{
    if (parent != NULL) {
        *identity = *parent;
        identity->parent_region_id = parent->region_id;
    } else {
        identity_fill_image(identity);
    }
    identity->pid = (uint32_t)getpid();
    identity->parent_pid = (uint32_t)getppid();
    identity->uid = geteuid();
    /* A child that can see its parent shares its namespace. A first look at /proc/self is dear, and
     * after chroot there may be none. */
    if (parent != NULL && identity->parent_pid == parent->pid && parent->pid_namespace != 0)
        return;
    struct stat status;
    if (stat("/proc/self/ns/pid", &status) == 0)
        identity->pid_namespace = status.st_ino;
    else if (identity->parent_pid == 0)
        identity->pid_namespace = 0;
}

enum clock_kind identity_choose_clock(void)
{
    char source[32];
    procfs_read_line(AT_FDCWD, "/sys/devices/system/clocksource/clocksource0/current_clocksource",
                     source, sizeof source);
    bool is_trusted = strcmp(source, "tsc") == 0 || strcmp(source, "arch_sys_counter") == 0;
    return is_trusted ? CLOCK_KIND_COUNTER : CLOCK_KIND_MONOTONIC;
}
