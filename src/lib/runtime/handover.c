#include "lib/runtime/handover.h"

#include "common/region/handover.h"

#include <stdlib.h>
#include <unistd.h>

static struct {
    char name[HANDOVER_WORD_BYTES];
    char secret[HANDOVER_WORD_BYTES];
    uid_t uid;
} run;

void handover_locate(void)
{
    const char *text = secure_getenv(HANDOVER_VARIABLE);
    if (text == NULL || strlen(text) <= sizeof run.name + sizeof run.secret)
        return;
    memcpy(run.name, text, sizeof run.name);
    memcpy(run.secret, text + sizeof run.name, sizeof run.secret);
    run.uid = (uid_t)strtoul(text + sizeof run.name + sizeof run.secret, NULL, 10);
}

static bool run_connect(int connection)
{
    struct sockaddr_un address;
    socklen_t address_bytes = handover_address(&address, run.name);
    struct ucred peer;
    socklen_t peer_bytes = sizeof peer;
    return connect(connection, (struct sockaddr *)&address, address_bytes) == 0 &&
           getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &peer_bytes) == 0 &&
           peer.uid == run.uid;
}

static bool descriptor_send(int connection, int descriptor)
{
    union handover_control control = {.bytes = {0}};
    control.header.cmsg_len = CMSG_LEN(sizeof descriptor);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), &descriptor, sizeof descriptor);
    struct msghdr message = {.msg_iov = &(struct iovec){run.secret, sizeof run.secret},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    return sendmsg(connection, &message, MSG_NOSIGNAL) > 0;
}

bool handover_send(int descriptor)
{
    if (run.name[0] == '\0')
        return false;
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connection < 0)
        return false;
    bool is_sent = run_connect(connection) && descriptor_send(connection, descriptor);
    close(connection);
    return is_sent;
}
