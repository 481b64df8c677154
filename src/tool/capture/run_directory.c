/* First the intake, a socket on which `tacho run` receives the regions that have no file
 * and the files of libraries (common/region/handover.h); then the directory that holds all the
 * others.
 */
#include "tool/capture/run_directory.h"

#include "common/format/entries.h"
#include "common/region/directory.h"
#include "common/region/handover.h"
#include "common/region/retention.h"
#include "tool/capture/region_file.h"
#include "tool/util/error.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_SILENT_CONNECTIONS = 128,
    MAX_ACCEPTS = 4096, /* at a time, and all that can wait */
    /* Once a user has more descriptors in flight than a process may open, usually 1,024, the kernel
     * lets that process pass none of its own. */
    MAX_WAITING_LIBRARIES = 256,
};

struct intake {
    int listeners[HANDOVER_KINDS];
    char *name;
    char *secret;
    GQueue connections;  /* that have sent nothing yet, oldest first */
    GHashTable *regions; /* path to descriptor */
    GQueue libraries;    /* that nobody has taken yet */
};

struct sent_library {
    int fd;
    size_t entry_bytes;
    uint8_t entry[];
};

static void library_free(void *library)
{
    close(((struct sent_library *)library)->fd);
    g_free(library);
}

static void descriptor_close(void *descriptor)
{
    close(GPOINTER_TO_INT(descriptor));
}

static char *word_draw(void)
{
    guchar bytes[HANDOVER_WORD_BYTES / 4 * 3];
    return getentropy(bytes, sizeof bytes) == 0 ? g_base64_encode(bytes, sizeof bytes) : NULL;
}

static bool intake_listen(struct intake *intake, enum handover_kind kind, int backlog)
{
    struct sockaddr_un address;
    socklen_t address_bytes = handover_address(&address, intake->name, kind);
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    intake->listeners[kind] = listener;
    return listener >= 0 && bind(listener, (struct sockaddr *)&address, address_bytes) == 0 &&
           listen(listener, backlog) == 0;
}

static void intake_free(struct intake *intake)
{
    if (!intake)
        return;
    for (int kind = 0; kind < HANDOVER_KINDS; kind++)
        if (intake->listeners[kind] >= 0)
            close(intake->listeners[kind]);
    g_queue_clear_full(&intake->connections, descriptor_close);
    g_queue_clear_full(&intake->libraries, library_free);
    g_hash_table_unref(intake->regions);
    g_free(intake->name);
    g_free(intake->secret);
    g_free(intake);
}

/* NULL if the system allows no socket. The other functions take that for one that nobody uses. */
static struct intake *intake_new(void)
{
    struct intake *intake = g_new(struct intake, 1);
    *intake = (struct intake){
        .listeners = {-1, -1},
        .name = word_draw(),
        .secret = word_draw(),
        .regions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, descriptor_close),
    };
    if (!intake->name || !intake->secret || !intake_listen(intake, HANDOVER_REGION, MAX_ACCEPTS) ||
        !intake_listen(intake, HANDOVER_LIBRARY, MAX_WAITING_LIBRARIES))
        g_clear_pointer(&intake, intake_free);
    return intake;
}

/* Sets the variable by which processes find it. */
static char **intake_export(const struct intake *intake, char **environment)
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

/* Takes over `sent`. */
static void library_adopt(struct intake *intake, int sent, const void *entry, size_t entry_bytes)
{
    struct sent_library *library = g_malloc(sizeof *library + entry_bytes);
    *library = (struct sent_library){sent, entry_bytes};
    memcpy(library->entry, entry, entry_bytes);
    g_queue_push_tail(&intake->libraries, library);
}

/* Returns false if nothing has come yet. */
static bool connection_read(struct intake *intake, int connection)
{
    char secret[HANDOVER_WORD_BYTES];
    uint8_t entry[sizeof(struct module_entry) + PATH_MAX];
    struct iovec parts[] = {{secret, sizeof secret}, {entry, sizeof entry}};
    union handover_control control;
    struct msghdr message = {.msg_iov = parts,
                             .msg_iovlen = G_N_ELEMENTS(parts),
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
    bool is_ours =
        (size_t)size >= sizeof secret && memcmp(secret, intake->secret, sizeof secret) == 0;
    if (is_ours && (size_t)size > sizeof secret) {
        library_adopt(intake, sent, entry, (size_t)size - sizeof secret);
        return true;
    }
    if (is_ours)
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

/* An accept that finds nobody still makes and destroys a socket. */
static void intake_accept(struct intake *intake, int listener)
{
    struct pollfd waiting = {.fd = listener, .events = POLLIN};
    for (int i = 0; i < MAX_ACCEPTS && poll(&waiting, 1, 0) > 0; i++) {
        int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (connection < 0)
            break;
        connection_serve(intake, connection);
    }
}

/* Takes in what has been sent, and adds a path for each region that is held. */
static void intake_list(struct intake *intake, GPtrArray *paths)
{
    if (!intake)
        return;
    for (guint left = intake->connections.length; left > 0; left--)
        connection_serve(intake, GPOINTER_TO_INT(g_queue_pop_head(&intake->connections)));
    for (int kind = 0; kind < HANDOVER_KINDS; kind++)
        intake_accept(intake, intake->listeners[kind]);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, intake->regions);
    for (void *path; g_hash_table_iter_next(&iterator, &path, NULL);)
        g_ptr_array_add(paths, g_strdup(path));
}

/* Returns false if the path is not one of those. */
static bool intake_release(struct intake *intake, const char *path)
{
    return intake && g_hash_table_remove(intake->regions, path);
}

enum {
    MAX_ATTEMPTS = 16 /* at a step that another process can undo */
};

static void directory_close(struct run_directory *directory)
{
    g_clear_pointer(&directory->entries, closedir);
    g_clear_pointer(&directory->path, g_free);
    g_clear_pointer(&directory->intake, intake_free);
}

/* Fails if it is someone else's, in use, or removed by the time that we have the lock. */
static bool directory_claim(struct run_directory *directory, const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct stat status;
    bool is_ours =
        flock(fd, LOCK_EX | LOCK_NB) == 0 && stat(path, &status) == 0 && status.st_uid == geteuid();
    directory->entries = is_ours ? fdopendir(fd) : NULL;
    if (!directory->entries) {
        close(fd);
        return false;
    }
    directory->path = g_strdup(path);
    directory->intake = NULL;
    return true;
}

GPtrArray *run_directory_list(const struct run_directory *directory)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    rewinddir(directory->entries);
    for (const struct dirent *entry; (entry = readdir(directory->entries));)
        if (g_str_has_suffix(entry->d_name, REGION_SUFFIX))
            g_ptr_array_add(paths, g_strconcat(directory->path, "/", entry->d_name, NULL));
    intake_list(directory->intake, paths);
    return paths;
}

void run_directory_pass_libraries(const struct run_directory *directory,
                                  const struct chunk_sink *sink)
{
    struct intake *intake = directory->intake;
    for (struct sent_library *library; intake && (library = g_queue_pop_head(&intake->libraries));
         library_free(library)) {
        g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", library->fd);
        struct module_identity module;
        if (!sink->module ||
            !module_identity_read(cursor_make(library->entry, library->entry_bytes), &module))
            continue;
        module.open_path = path;
        sink->module(sink->state, &module);
    }
}

void run_directory_release(const struct run_directory *directory, const char *path)
{
    if (!intake_release(directory->intake, path))
        unlink(path);
}

char **run_directory_export(const struct run_directory *directory, char **environment)
{
    environment = g_environ_setenv(environment, RUN_DIRECTORY_VARIABLE, directory->path, true);
    return intake_export(directory->intake, environment);
}

void run_directory_remove(struct run_directory *directory)
{
    for (int i = 0; i < MAX_ATTEMPTS; i++) {
        g_autoptr(GPtrArray) paths = run_directory_list(directory);
        for (size_t j = 0; j < paths->len; j++)
            run_directory_release(directory, paths->pdata[j]);
        if (rmdir(directory->path) == 0 || errno != ENOTEMPTY)
            break;
    }
    directory_close(directory);
}

static bool directory_has_live_region(const struct run_directory *directory)
{
    g_autoptr(GPtrArray) paths = run_directory_list(directory);
    bool is_alive = false;
    for (size_t i = 0; i < paths->len && !is_alive; i++) {
        struct region_file file;
        if (region_file_open(&file, paths->pdata[i], NULL) != REGION_OPENED)
            continue;
        is_alive = region_file_is_alive(&file);
        region_file_close(&file);
    }
    return is_alive;
}

/* What its collector had not saved is now only here, so the regions join those of other dead
 * processes. One that cannot be moved keeps the directory. */
static void abandoned_empty(const struct run_directory *abandoned, const char *parent)
{
    g_autoptr(GPtrArray) paths = run_directory_list(abandoned);
    for (size_t i = 0; i < paths->len; i++) {
        g_autofree char *path = g_strconcat(parent, strrchr(paths->pdata[i], '/'), NULL);
        (void)rename(paths->pdata[i], path);
    }
    rmdir(abandoned->path);
    retention_sweep(parent, 0);
}

static void abandoned_remove(const char *parent)
{
    g_autoptr(GDir) entries = g_dir_open(parent, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(parent, name, NULL);
        struct run_directory abandoned;
        if (!g_str_has_prefix(name, RUN_DIRECTORY_PREFIX) || !directory_claim(&abandoned, path))
            continue;
        if (!directory_has_live_region(&abandoned))
            abandoned_empty(&abandoned, parent);
        directory_close(&abandoned);
    }
}

static bool parent_fail(const char *parent, GError **error)
{
    return fail(error, "cannot record into %s: %s; set TACHO_DIR to a directory of yours on tmpfs",
                parent, errno == EPERM ? "it is not private to you" : g_strerror(errno));
}

bool run_directory_create(struct run_directory *directory, GError **error)
{
    char parent[PATH_MAX];
    if (!directory_prepare(parent, sizeof parent))
        return parent_fail(parent, error);
    abandoned_remove(parent);
    /* Until it is locked, another run can take the new directory for an abandoned one. */
    for (int i = 0; i < MAX_ATTEMPTS; i++) {
        g_autofree char *path = g_build_filename(parent, RUN_DIRECTORY_PREFIX "XXXXXX", NULL);
        if (!g_mkdtemp(path))
            break;
        if (directory_claim(directory, path)) {
            directory->intake = intake_new();
            return true;
        }
    }
    return parent_fail(parent, error);
}
