/* Asks the kernel each time. A table would go stale with every close and dup that no wrapper sees.
 */
#include "lib/probes/descriptor_name.h"

#include "lib/core/unwind/loader.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

/* `call` is SYS_getpeername or SYS_getsockname. Changes nothing if it returns false. */
static bool socket_name(long call, int descriptor, char *name, size_t size_bytes)
{
    union address address;
    memset(&address, 0, sizeof address);
    if (syscall(call, descriptor, &address, &(socklen_t){sizeof address}) != 0)
        return false;

    char host[INET6_ADDRSTRLEN];
    const char *path = address.local.sun_path;
    bool is_abstract = path[0] == '\0';
    if (address.any.sa_family == AF_INET && address.v4.sin_port != 0)
        (void)snprintf(name, size_bytes, "%s:%u",
                       inet_ntop(AF_INET, &address.v4.sin_addr, host, sizeof host),
                       ntohs(address.v4.sin_port));
    else if (address.any.sa_family == AF_INET6 && address.v6.sin6_port != 0)
        (void)snprintf(name, size_bytes, "[%s]:%u",
                       inet_ntop(AF_INET6, &address.v6.sin6_addr, host, sizeof host),
                       ntohs(address.v6.sin6_port));
    else if (address.any.sa_family == AF_UNIX && path[is_abstract] != '\0')
        (void)snprintf(name, size_bytes, "unix:%s%.*s", is_abstract ? "@" : "",
                       (int)sizeof address.local.sun_path - is_abstract, path + is_abstract);
    else
        return false;
    return true;
}

bool descriptor_name(int descriptor, char *name, size_t size_bytes)
{
    if (descriptor < 0)
        return false;
    if (socket_name(SYS_getpeername, descriptor, name, size_bytes) ||
        socket_name(SYS_getsockname, descriptor, name, size_bytes))
        return true;

    char link[40];
    (void)snprintf(link, sizeof link, "/proc/thread-self/fd/%d", descriptor);
    long length = syscall(SYS_readlinkat, AT_FDCWD, link, name, size_bytes);
    if (length == (long)size_bytes)
        memcpy(name + length - sizeof "...", "...", sizeof "...");
    else if (length > 0)
        name[length] = '\0';
    return length > 0;
}

void path_copy(uintptr_t address, char *name, size_t size_bytes)
{
    size_t length = strnlen(name, kernel_copy(name, address, size_bytes));
    if (length == size_bytes)
        memcpy(name + length - sizeof "...", "...", sizeof "...");
    else
        memset(name + length, 0, size_bytes - length);
}
