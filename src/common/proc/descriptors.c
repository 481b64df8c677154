#include "common/proc/descriptors.h"

#include "common/proc/ids.h"
#include "common/proc/lines.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    INET_LOCAL_FIELD = 1,
    INET_PEER_FIELD = 2,
    INET_INODE_FIELD = 9,
    UNIX_INODE_FIELD = 6,
    UNIX_PATH_FIELD = 7,
    LOCK_PID_FIELD = 4,
    LOCK_FILE_FIELD = 5,
};

/* The rest of the line from that field on, counting from 0. */
static const char *field_at(const char *line, int index)
{
    line += strspn(line, " ");
    for (; index > 0; index--) {
        line += strcspn(line, " ");
        line += strspn(line, " ");
    }
    return line;
}

void descriptor_link(pid_t pid, pid_t tid, int descriptor, char name[WAIT_NAME_BYTES])
{
    /* A linked program's seccomp filter need not allow readlinkat. */
    ssize_t length =
        readlink(proc_descriptor_path(pid, tid, descriptor).text, name, WAIT_NAME_BYTES);
    if (length == WAIT_NAME_BYTES)
        memcpy(name + length - sizeof "...", "...", sizeof "...");
    else if (length > 0)
        name[length] = '\0';
}

uint64_t socket_inode(const char *name)
{
    static const char START[] = "socket:[";
    return strncmp(name, START, strlen(START)) == 0 ? strtoull(name + strlen(START), NULL, 10) : 0;
}

struct socket_search {
    uint64_t inode;
    char *name;
};

/* The field is one or four words as they lie in memory, a colon and the port, all in hexadecimal.
 */
static bool inet_name(const char *field, char name[WAIT_NAME_BYTES])
{
    uint32_t words[4];
    size_t digits = strcspn(field, ":");
    unsigned long port = field[digits] == ':' ? strtoul(field + digits + 1, NULL, 16) : 0;
    bool is_v6 = digits == 2 * sizeof words;
    if (port == 0 || (!is_v6 && digits != 2 * sizeof *words))
        return false;
    for (size_t i = 0; i < digits / 8; i++) {
        char word[9] = "";
        memcpy(word, field + 8 * i, 8);
        words[i] = (uint32_t)strtoul(word, NULL, 16);
    }
    char host[INET6_ADDRSTRLEN];
    inet_ntop(is_v6 ? AF_INET6 : AF_INET, words, host, sizeof host);
    (void)snprintf(name, WAIT_NAME_BYTES, is_v6 ? "[%s]:%lu" : "%s:%lu", host, port);
    return true;
}

static bool match_inet(void *state, const char *line)
{
    const struct socket_search *search = state;
    return strtoull(field_at(line, INET_INODE_FIELD), NULL, 10) == search->inode &&
           (inet_name(field_at(line, INET_PEER_FIELD), search->name) ||
            inet_name(field_at(line, INET_LOCAL_FIELD), search->name));
}

static bool match_unix(void *state, const char *line)
{
    const struct socket_search *search = state;
    if (strtoull(field_at(line, UNIX_INODE_FIELD), NULL, 10) != search->inode)
        return false;
    const char *path = field_at(line, UNIX_PATH_FIELD);
    if (*path != '\0')
        (void)snprintf(search->name, WAIT_NAME_BYTES, "unix:%s", path);
    return true;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it is written through the search. */
void socket_find(int directory, pid_t tid, uint64_t inode, char name[WAIT_NAME_BYTES])
{
    /* The cheapest first: TCP's are walks over a large hash table, however empty. */
    static const char *const TABLES[] = {"unix", "tcp", "tcp6", "udp", "udp6"};
    struct socket_search search = {inode, name};
    tid = proc_thread_shown(directory, tid);
    for (size_t i = 0; i < sizeof TABLES / sizeof *TABLES; i++) {
        char path[32];
        (void)snprintf(path, sizeof path, "%d/net/%s", tid, TABLES[i]);
        if (proc_lines_search(directory, path, i == 0 ? match_unix : match_inet, &search))
            return;
    }
}

struct lock_search {
    uint64_t inode;
    pid_t waiter;
    long holder;
};

/* A held lock is followed by its waiters, which have one more field, "->". The lock of an open file
 * description has the pid -1. */
static bool match_lock(void *state, const char *line)
{
    struct lock_search *search = state;
    bool is_waiter = strncmp(field_at(line, 1), "->", 2) == 0;
    long pid = strtol(field_at(line, LOCK_PID_FIELD + is_waiter), NULL, 10);
    if (!is_waiter) {
        search->holder = pid;
        return false;
    }
    const char *inode = strrchr(field_at(line, LOCK_FILE_FIELD + 1), ':');
    return (pid == -1 || pid == search->waiter) && inode != NULL &&
           strtoull(inode + 1, NULL, 10) == search->inode;
}

static bool match_inode(void *state, const char *line)
{
    static const char KEY[] = "ino:";
    if (strncmp(line, KEY, strlen(KEY)) != 0)
        return false;
    *(uint64_t *)state = strtoull(line + strlen(KEY), NULL, 10);
    return true;
}

uint32_t file_lock_holder(int directory, pid_t pid, pid_t tid, int descriptor)
{
    char path[40];
    (void)snprintf(path, sizeof path, "%d/fdinfo/%d", proc_thread_shown(directory, tid),
                   descriptor);
    struct lock_search search = {.waiter = proc_process_shown(pid)};
    bool is_found = proc_lines_search(directory, path, match_inode, &search.inode) &&
                    proc_lines_search(directory, "../../locks", match_lock, &search);
    return is_found && search.holder > 0 ? (uint32_t)proc_neighbour_own((pid_t)search.holder) : 0;
}
