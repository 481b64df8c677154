#include "tool/capture/intake.h"

#include "common/region/handover.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_SILENT_CONNECTIONS = 128,
    MAX_ACCEPTS = 4096, /* at a time, and all that can wait */
};

struct intake {
    int listener;
    char *name;
    char *secret;
    GQueue connections;  /* that have sent nothing yet, oldest first */
    GHashTable *regions; /* path to descriptor */
};

static void descriptor_close(void *descriptor)
{
    close(GPOINTER_TO_INT(descriptor));
}

static char *word_draw(void)
{
    guchar bytes[HANDOVER_WORD_BYTES / 4 * 3];
    return getentropy(bytes, sizeof bytes) == 0 ? g_base64_encode(bytes, sizeof bytes) : NULL;
}

static bool intake_listen(const struct intake *intake)
{
    struct sockaddr_un address;
    socklen_t address_bytes = handover_address(&address, intake->name);
    return bind(intake->listener, (struct sockaddr *)&address, address_bytes) == 0 &&
           listen(intake->listener, MAX_ACCEPTS) == 0;
}

struct intake *intake_new(void)
{
    struct intake *intake = g_new(struct intake, 1);
    *intake = (struct intake){
        .listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
        .name = word_draw(),
        .secret = word_draw(),
        .regions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, descriptor_close),
    };
    if (!intake->name || !intake->secret || !intake_listen(intake))
        g_clear_pointer(&intake, intake_free);
    return intake;
}

void intake_free(struct intake *intake)
{
    if (!intake)
        return;
    if (intake->listener >= 0)
        close(intake->listener);
    g_queue_clear_full(&intake->connections, descriptor_close);
    g_hash_table_unref(intake->regions);
    g_free(intake->name);
    g_free(intake->secret);
    g_free(intake);
}

char **intake_export(const struct intake *intake, char **environment)
{
    if (!intake)
        return g_environ_unsetenv(environment, HANDOVER_VARIABLE);
    g_autofree char *text = g_strdup_printf("%s%s%u", intake->name, intake->secret, geteuid());
    return g_environ_setenv(environment, HANDOVER_VARIABLE, text, true);
}

/* The region becomes ours, as it would be had its process forked before it changed user. It is
 * opened anew because the sender's description carries the lock that says it lives. */
static void region_adopt(struct intake *intake, int sent)
{
    struct stat status;
    bool is_memfd =
        fcntl(sent, F_GET_SEALS) >= 0 && fstat(sent, &status) == 0 && status.st_nlink == 0;
    if (!is_memfd || (status.st_uid != geteuid() && fchown(sent, geteuid(), (gid_t)-1) != 0))
        return;
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", sent);
    int own = open(path, O_RDONLY | O_CLOEXEC);
    if (own >= 0)
        g_hash_table_insert(intake->regions, g_strdup_printf("/proc/self/fd/%d", own),
                            GINT_TO_POINTER(own));
}

/* Returns false if nothing has come yet. */
static bool connection_read(struct intake *intake, int connection)
{
    char secret[HANDOVER_WORD_BYTES];
    union handover_control control;
    struct msghdr message = {.msg_iov = &(struct iovec){secret, sizeof secret},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t size = recvmsg(connection, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0)
        return errno != EAGAIN;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (!header || header->cmsg_type != SCM_RIGHTS || header->cmsg_len != CMSG_LEN(sizeof(int)))
        return true;
    int sent;
    memcpy(&sent, CMSG_DATA(header), sizeof sent);
    if (size == sizeof secret && memcmp(secret, intake->secret, sizeof secret) == 0)
        region_adopt(intake, sent);
    close(sent);
    return true;
}

static void connection_serve(struct intake *intake, int connection)
{
    if (connection_read(intake, connection))
        close(connection);
    else
        g_queue_push_tail(&intake->connections, GINT_TO_POINTER(connection));
    if (intake->connections.length > MAX_SILENT_CONNECTIONS)
        descriptor_close(g_queue_pop_head(&intake->connections));
}

void intake_list(struct intake *intake, GPtrArray *paths)
{
    if (!intake)
        return;
    for (guint left = intake->connections.length; left > 0; left--)
        connection_serve(intake, GPOINTER_TO_INT(g_queue_pop_head(&intake->connections)));
    for (int i = 0; i < MAX_ACCEPTS; i++) {
        int connection = accept4(intake->listener, NULL, NULL, SOCK_CLOEXEC);
        if (connection < 0)
            break;
        connection_serve(intake, connection);
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, intake->regions);
    for (void *path; g_hash_table_iter_next(&iterator, &path, NULL);)
        g_ptr_array_add(paths, g_strdup(path));
}

bool intake_release(struct intake *intake, const char *path)
{
    return intake && g_hash_table_remove(intake->regions, path);
}
