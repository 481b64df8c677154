#include "lib/probes/streams/identity.h"

#include "common/proc/ids.h"
#include "lib/core/procfs.h"
#include "lib/core/sandbox.h"
#include "lib/probes/descriptor_name.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    NEARBY_PIDS = 128
};

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

/* One end of a socket. An IPv4 address is the same whether or not it is mapped into IPv6. */
struct endpoint {
    uint64_t host; /* a hash; of a Unix socket, its path's, or 0 for none */
    uint16_t port;
    sa_family_t family; /* 0 if the kernel gave none */
    bool is_loopback;
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

static uint64_t bytes_hash(const void *bytes, size_t size_bytes)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < size_bytes; i++)
        hash = mix(hash + 1, ((const uint8_t *)bytes)[i]);
    return hash;
}

static struct endpoint endpoint_v4(const uint8_t host[static 4], uint16_t port)
{
    return (struct endpoint){bytes_hash(host, 4), port, AF_INET, host[0] == IN_LOOPBACKNET};
}

/* `call` is SYS_getpeername or SYS_getsockname. */
static __attribute__((noinline)) struct endpoint endpoint_of(long call, int descriptor)
{
    union address address = {0};
    socklen_t size = sizeof address;
    if (sandbox_syscall(call, (long[6]){descriptor, (long)&address, (long)&size}) != 0 ||
        size > sizeof address || size < sizeof(sa_family_t))
        return (struct endpoint){0};
    const struct in6_addr *host = &address.v6.sin6_addr;
    switch (address.any.sa_family) {
    case AF_INET:
        return endpoint_v4((const uint8_t *)&address.v4.sin_addr, address.v4.sin_port);
    case AF_INET6:
        if (IN6_IS_ADDR_V4MAPPED(host))
            return endpoint_v4(host->s6_addr + 12, address.v6.sin6_port);
        return (struct endpoint){bytes_hash(host, sizeof *host), address.v6.sin6_port, AF_INET6,
                                 IN6_IS_ADDR_LOOPBACK(host)};
    case AF_UNIX:
        return (struct endpoint){bytes_hash(address.local.sun_path, size - sizeof(sa_family_t)), 0,
                                 AF_UNIX, true};
    default:
        return (struct endpoint){0};
    }
}

static enum stream_reach ends_set(struct stream *stream, uint64_t end, uint64_t other_end,
                                  enum stream_reach reach)
{
    STORE(stream->end, end);
    STORE(stream->other_end, other_end);
    return reach;
}

static uint64_t connection_hash(struct endpoint from, struct endpoint to)
{
    return mix(mix(mix(1, from.host), to.host), (uint32_t)from.port << 16 | to.port);
}

/* Only sock_diag tells the inode of the other end, and it would take a socket of Tacho's own. */
static enum stream_reach unix_identify(int descriptor, struct stream *stream, uint64_t own_path,
                                       uint64_t peer_path)
{
    struct ucred peer = {0};
    socklen_t size = sizeof peer;
    sandbox_syscall(SYS_getsockopt,
                    (long[6]){descriptor, SOL_SOCKET, SO_PEERCRED, (long)&peer, (long)&size});
    /* One of a pair that came through exec. Its credentials are those of whoever made both. */
    if (own_path == 0 && peer_path == 0)
        return ends_set(stream, descriptor_inode(descriptor), 0, REACH_LOCAL);
    STORE(stream->peer_pid, (uint32_t)peer.pid);
    bool is_server = LOAD(stream->role) == STREAM_ACCEPTED || peer_path == 0;
    uint64_t server = is_server ? mix(own_path, (uint32_t)peer.pid)
                                : mix(peer_path, recorder.region->identity.pid);
    return ends_set(stream, is_server ? server : ~server, is_server ? ~server : server, REACH_UNIX);
}

static enum stream_reach socket_identify(int descriptor, struct stream *stream)
{
    struct endpoint peer = endpoint_of(SYS_getpeername, descriptor);
    if (peer.family == 0)
        return REACH_NONE;
    struct endpoint own = endpoint_of(SYS_getsockname, descriptor);
    if (own.family != peer.family)
        return REACH_NONE;
    if (peer.family == AF_UNIX)
        return unix_identify(descriptor, stream, own.host, peer.host);
    return ends_set(stream, connection_hash(own, peer), connection_hash(peer, own),
                    peer.is_loopback || peer.host == own.host ? REACH_LOCAL : REACH_REMOTE);
}

enum stream_reach stream_identify(int descriptor, struct stream *stream)
{
    enum stream_reach reach = LOAD(stream->reach);
    if (reach != REACH_UNASKED)
        return reach;
    uint64_t inode = LOAD(stream->inode);
    if (LOAD(stream->role) == STREAM_PIPE) /* apart from sockets, whose inodes are 32 bits */
        reach = ends_set(stream, inode | UINT64_C(1) << 40, inode | UINT64_C(1) << 40, REACH_LOCAL);
    else if (LOAD(stream->role) == STREAM_PAIR)
        reach = ends_set(stream, inode, LOAD(stream->other_end), REACH_LOCAL);
    else
        reach = socket_identify(descriptor, stream);
    STORE(stream->peer_name[0], 0);
    STORE(stream->reach, (uint8_t)reach);
    return reach;
}

static bool process_has(uint32_t pid, int descriptor, uint64_t inode)
{
    char path[48];
    struct stat status;
    (void)snprintf(path, sizeof path, "/proc/%u/fd/%d", pid, descriptor);
    return stat(path, &status) == 0 && S_ISFIFO(status.st_mode) && status.st_ino == inode;
}

/* The child of `parent`, other than `spared`, that has the pipe as that descriptor; or 0. */
static uint32_t child_with(uint32_t parent, uint32_t spared, int descriptor, uint64_t inode)
{
    char path[64];
    char children[256];
    (void)snprintf(path, sizeof path, "/proc/%u/task/%u/children", parent, parent);
    procfs_read_line(AT_FDCWD, path, children, sizeof children);
    char *rest = children;
    for (uint32_t pid; (pid = (uint32_t)strtoul(rest, &rest, 10)) != 0;)
        if (pid != spared && process_has(pid, descriptor, inode))
            return pid;
    return 0;
}

static uint32_t parent_of(uint32_t pid)
{
    char path[32];
    char status[128];
    (void)snprintf(path, sizeof path, "/proc/%u/stat", pid);
    procfs_read_line(AT_FDCWD, path, status, sizeof status);
    const char *name_end = strrchr(status, ')');
    return name_end != NULL && strlen(name_end) > 4 ? (uint32_t)strtoul(name_end + 4, NULL, 10) : 0;
}

/* Only a search of all processes could find the other end of any pipe. This finds the neighbour in
 * a shell's pipeline, which under `tacho run` is a sibling of the parent; or returns 0. */
static uint32_t pipeline_neighbour(int descriptor, uint64_t inode)
{
    int theirs = descriptor == STDIN_FILENO ? STDOUT_FILENO : STDIN_FILENO;
    uint32_t pid = recorder.region->identity.pid;
    for (int level = 0; level < 2; level++) {
        uint32_t parent = parent_of(pid);
        uint32_t found = parent > 1 ? child_with(parent, pid, theirs, inode) : 0;
        if (found != 0)
            return found;
        pid = parent;
    }
    return 0;
}

/* The same without opening a file. A shell starts the parts of a pipeline one after another. */
static uint32_t nearby_neighbour(int descriptor, uint64_t inode)
{
    int theirs = descriptor == STDIN_FILENO ? STDOUT_FILENO : STDIN_FILENO;
    uint32_t pid = recorder.region->identity.pid;
    for (uint32_t distance = 1; distance <= NEARBY_PIDS; distance++) {
        if (distance < pid && process_has(pid - distance, theirs, inode))
            return pid - distance;
        if (process_has(pid + distance, theirs, inode))
            return pid + distance;
    }
    return 0;
}

/* Another thread could count on the number that an open takes, or dup2() onto it before the close.
 * The folder has a link for each thread, and two more. */
static bool process_may_open(void)
{
    struct stat status;
    return stat("/proc/self/task", &status) == 0 && status.st_nlink <= 3;
}

/* The name of the process's program, in `text`; or NULL. */
static const char *command_of(uint32_t pid, bool may_open, char text[static DESCRIPTOR_NAME_BYTES])
{
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%u/%s", pid, may_open ? "comm" : "exe");
    if (may_open)
        return procfs_read_line(AT_FDCWD, path, text, KERNEL_NAME_BYTES + 1) ? text : NULL;
    long length = syscall(SYS_readlinkat, AT_FDCWD, path, text, DESCRIPTOR_NAME_BYTES - 1);
    if (length <= 0)
        return NULL;
    text[length] = '\0';
    return basename(text);
}

static void peer_describe(int descriptor, struct stream *stream, struct peer_name *name)
{
    bool has_procfs = proc_has_own_ids();
    if (has_procfs && LOAD(stream->role) == STREAM_PIPE && descriptor <= STDERR_FILENO) {
        uint64_t inode = LOAD(stream->inode);
        STORE(stream->peer_pid, process_may_open() ? pipeline_neighbour(descriptor, inode)
                                                   : nearby_neighbour(descriptor, inode));
    }
    uint32_t pid = LOAD(stream->peer_pid);
    if (pid == 0) {
        if (LOAD(stream->end) > UINT32_MAX && LOAD(stream->role) >= STREAM_SOCKET)
            descriptor_name(descriptor, name->text, sizeof name->text);
        return;
    }
    char text[DESCRIPTOR_NAME_BYTES];
    const char *command = has_procfs ? command_of(pid, process_may_open(), text) : NULL;
    if (command != NULL)
        (void)snprintf(name->text, sizeof name->text, "process %u (%.15s)", pid, command);
    else
        (void)snprintf(name->text, sizeof name->text, "process %u", pid);
}

void stream_name_peer(int descriptor, struct stream *stream, struct peer_name *name)
{
    bool is_known = LOAD(stream->peer_name[0]) != 0;
    for (int i = 0; i < PEER_NAME_WORDS; i++)
        name->words[i] = is_known ? LOAD(stream->peer_name[i]) : 0;
    if (!is_known) {
        name->text[1] = '-'; /* so that an empty name is known too */
        peer_describe(descriptor, stream, name);
        for (int i = PEER_NAME_WORDS; i-- > 0;)
            STORE(stream->peer_name[i], name->words[i]);
    }
    name->text[sizeof name->text - 1] = '\0';
}
