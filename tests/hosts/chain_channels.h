/* Requests and replies of one byte between processes, and the sockets that carry them. */
#pragma once

#include "chain_harness.h"

#include <netinet/in.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>

enum {
    TYPICAL = 't',
    SLOW = 's'
};

/* One side's descriptors. A socket is both. */
struct channel {
    int in;
    int out;
};

static inline void byte_send(int file, char byte)
{
    REQUIRE(write(file, &byte, 1) == 1);
}

/* The process ends when its peer has. */
static inline char byte_receive(int file)
{
    char byte;
    if (read(file, &byte, 1) != 1)
        _exit(EXIT_SUCCESS);
    return byte;
}

static inline void channel_call(struct channel channel, bool is_slow)
{
    byte_send(channel.out, is_slow ? SLOW : TYPICAL);
    byte_receive(channel.in);
}

static inline struct channel socket_channel(int socket)
{
    REQUIRE(socket >= 0);
    return (struct channel){socket, socket};
}

static inline struct sockaddr_in loopback_address(uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

/* The kernel chooses the port, or the abstract name. */
static inline int listener_open(sa_family_t family)
{
    int listener = socket(family, SOCK_STREAM, 0);
    struct sockaddr_in address = loopback_address(0);
    address.sin_family = family;
    socklen_t size = family == AF_UNIX ? sizeof family : sizeof address;
    REQUIRE(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 8) == 0);
    return listener;
}

static inline struct channel address_connect(const struct sockaddr *address, socklen_t size)
{
    int client = socket(address->sa_family, SOCK_STREAM, 0);
    REQUIRE(connect(client, address, size) == 0);
    return socket_channel(client);
}

static inline struct channel listener_connect(int listener)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    REQUIRE(getsockname(listener, (struct sockaddr *)&address, &size) == 0);
    return address_connect((struct sockaddr *)&address, size);
}

static inline struct channel listener_accept(int listener)
{
    return socket_channel(accept(listener, NULL, NULL));
}

/* Each process opens it for itself, since flock() belongs to the open file. */
static inline int lock_file_open(void)
{
    int file = open("table.lock", O_RDWR | O_CREAT, 0600);
    REQUIRE(file >= 0);
    return file;
}
