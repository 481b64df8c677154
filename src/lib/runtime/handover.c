/* Each message has a connection of its own, so the program's table keeps no descriptor. */
#include "lib/runtime/handover.h"

#include <stdlib.h>
#include <unistd.h>

static struct {
    char name[HANDOVER_WORD_BYTES];
    char secret[HANDOVER_WORD_BYTES];
    uid_t uid;
} run_address;

void handover_locate(void)
{
    const char *text = secure_getenv(HANDOVER_VARIABLE);
    if (text == NULL || strlen(text) <= sizeof run_address.name + sizeof run_address.secret)
        return;
    memcpy(run_address.name, text, sizeof run_address.name);
    memcpy(run_address.secret, text + sizeof run_address.name, sizeof run_address.secret);
    run_address.uid =
        (uid_t)strtoul(text + sizeof run_address.name + sizeof run_address.secret, NULL, 10);
}

static bool run_connect(int connection, enum handover_kind kind)
{
    struct sockaddr_un address;
    socklen_t address_bytes = handover_address(&address, run_address.name, kind);
    struct ucred peer;
    socklen_t peer_bytes = sizeof peer;
    return connect(connection, (struct sockaddr *)&address, address_bytes) == 0 &&
           getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &peer_bytes) == 0 &&
           peer.uid == run_address.uid;
}

static bool descriptor_send(int connection, int descriptor, const struct iovec *parts,
                            size_t part_count)
{
    union handover_control control = {.bytes = {0}};
    control.header.cmsg_len = CMSG_LEN(sizeof descriptor);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &descriptor, sizeof descriptor);
    struct iovec all[1 + HANDOVER_MAX_PARTS] = {{run_address.secret, sizeof run_address.secret}};
    for (size_t i = 0; i < part_count; i++)
        all[1 + i] = parts[i];
    struct msghdr message = {.msg_iov = all,
                             .msg_iovlen = 1 + part_count,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    return sendmsg(connection, &message, MSG_NOSIGNAL) > 0;
}

bool handover_is_offered(void)
{
    return run_address.name[0] != '\0';
}

bool handover_send(enum handover_kind kind, int descriptor, const struct iovec *parts,
                   size_t part_count)
{
    if (!handover_is_offered())
        return false;
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connection < 0)
        return false;
    bool is_sent =
        run_connect(connection, kind) && descriptor_send(connection, descriptor, parts, part_count);
    close(connection);
    return is_sent;
}
