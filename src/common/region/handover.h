/* How a process gives `tacho run` a region that it cannot put in the run's directory, or the file
 * of a library that it has just loaded.
 *
 * It connects to a socket in the abstract namespace, which setuid, chroot and rm leave in reach,
 * and sends one message with a descriptor attached: the secret, and for a library the content of
 * its catalogue entry. Any user can connect to such a socket, or take its name once the run is
 * over. So the run checks the secret, and the process the uid.
 */
#pragma once

#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define HANDOVER_VARIABLE "TACHO_RUN_SOCKET" /* the name, the secret and the uid, run together */

enum {
    HANDOVER_WORD_BYTES = 36 /* of the name and of the secret */
};

/* Each has a socket, and so a queue, of its own. */
enum handover_kind {
    HANDOVER_REGION,
    HANDOVER_LIBRARY,
    HANDOVER_KINDS
};

union handover_control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

/* Returns the address's size. */
static inline socklen_t handover_address(struct sockaddr_un *address, const char *name,
                                         enum handover_kind kind)
{
    static const char PREFIX[] = "\0tacho-";
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, PREFIX, sizeof PREFIX - 1);
    memcpy(address->sun_path + sizeof PREFIX - 1, name, HANDOVER_WORD_BYTES);
    size_t length = sizeof PREFIX - 1 + HANDOVER_WORD_BYTES;
    if (kind == HANDOVER_LIBRARY)
        address->sun_path[length++] = 'L';
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
}
