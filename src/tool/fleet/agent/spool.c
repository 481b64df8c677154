/* Keeps batches on disk until ClickHouse has taken them. spool.h gives the order of writes that
 * makes this safe against a kill. */
#include "tool/fleet/agent/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tool/util/log.h"

/* The files of a folder that have one ending. */

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *folder_list(const char *directory, const char *suffix)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        if (g_str_has_suffix(name, suffix))
            g_ptr_array_add(paths, g_build_filename(directory, name, NULL));
    }
    g_ptr_array_sort(paths, compare_paths);
    return paths;
}

uint64_t file_size_bytes(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
}

/* The spool. */

#define BATCH_SUFFIX ".batch-v1"
#define UNFINISHED ".new"
#define REFUSED_FOLDER "refused"
#define STATE_NAME "state-v1"
#define CHECKPOINT_NAME "checkpoint-v1"
#define CHECKPOINT_TYPE "(tvm" ROWS_TYPE ")"

enum {
    FIRST_RETRY_US = 500000,
    LAST_RETRY_US = 30000000,
    CLOSING_US = 5000000,
    REFUSED_SHARE = 4
};

enum outcome {
    OUTCOME_SENT,
    OUTCOME_UNREACHED, /* any other batch would have failed too */
    OUTCOME_PUT_OFF,   /* it may be sent later, and another may be sent now */
    OUTCOME_HOPELESS,
};

struct agent_spool {
    char *directory;
    char *checkpoint_path;
    int lock_fd;
    uint64_t max_bytes;
    uint64_t number; /* of the latest batch */
    struct clickhouse *server;
    GThread *sender;

    GMutex lock; /* guards the rest */
    GCond change;
    GQueue waiting; /* paths */
    uint64_t waiting_bytes;
    uint64_t failures;
    uint64_t refusals;
    bool is_closing;
};

/* Any bytes are a value of any type, so a damaged file is read as something harmless. */
static GVariant *variant_read(const char *path, const char *type, GError **error)
{
    char *bytes;
    gsize size;
    if (!g_file_get_contents(path, &bytes, &size, error))
        return NULL;
    return g_variant_ref_sink(
        g_variant_new_from_data(G_VARIANT_TYPE(type), bytes, size, false, g_free, bytes));
}

static bool variant_write(const char *path, GVariant *value, GError **error)
{
    return g_file_set_contents_full(
        path, g_variant_get_data(value), (gssize)g_variant_get_size(value),
        G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0600, error);
}

static void waiting_add(struct agent_spool *spool, const char *path)
{
    g_mutex_lock(&spool->lock);
    g_queue_push_tail(&spool->waiting, g_strdup(path));
    spool->waiting_bytes += file_size_bytes(path);
    g_cond_broadcast(&spool->change);
    g_mutex_unlock(&spool->lock);
}

/* Gives a batch its real name. If that fails, it is sent from where it is. Returns its path. */
static char *batch_publish(const char *unfinished)
{
    g_autofree char *path = g_strndup(unfinished, strlen(unfinished) - strlen(UNFINISHED));
    return g_strdup(rename(unfinished, path) == 0 ? path : unfinished);
}

static uint64_t batch_number(const char *path)
{
    return g_ascii_strtoull(strrchr(path, '/') + 1, NULL, 10);
}

static GPtrArray *refused_list(const struct agent_spool *spool)
{
    g_autofree char *folder = g_build_filename(spool->directory, REFUSED_FOLDER, NULL);
    return folder_list(folder, BATCH_SUFFIX);
}

static void batches_recover(struct agent_spool *spool)
{
    g_autoptr(GPtrArray) batches = folder_list(spool->directory, BATCH_SUFFIX);
    g_autoptr(GPtrArray) unfinished = folder_list(spool->directory, BATCH_SUFFIX UNFINISHED);
    for (guint i = 0; i < unfinished->len; i++) {
        if (batch_number(unfinished->pdata[i]) <= spool->number)
            g_ptr_array_add(batches, batch_publish(unfinished->pdata[i]));
    }
    for (guint i = 0; i < batches->len; i++)
        waiting_add(spool, batches->pdata[i]);
    /* Without a state the numbers would start again, and new batches replace these. */
    g_ptr_array_extend_and_steal(batches, refused_list(spool));
    for (guint i = 0; i < batches->len; i++)
        spool->number = MAX(spool->number, batch_number(batches->pdata[i]));
}

/* One that a power cut has left incomplete is passed over. */
static void checkpoint_recover(struct agent_spool *spool, const char *type, GVariant **state,
                               GVariant **rows)
{
    g_autoptr(GVariant) saved = variant_read(spool->checkpoint_path, CHECKPOINT_TYPE, NULL);
    if (!saved || !g_variant_is_normal_form(saved))
        return;
    guint64 number;
    g_autoptr(GVariant) newer = NULL;
    g_autoptr(GVariant) unsent = NULL;
    g_variant_get(saved, "(tvm@" ROWS_TYPE ")", &number, &newer, &unsent);
    if (number < spool->number || !g_variant_is_of_type(newer, G_VARIANT_TYPE(type)))
        return;
    spool->number = number;
    g_clear_pointer(state, g_variant_unref);
    *state = g_steal_pointer(&newer);
    *rows = g_steal_pointer(&unsent);
}

static bool recover(struct agent_spool *spool, const char *type, GVariant **state, GVariant **rows,
                    GError **error)
{
    g_autofree char *path = g_build_filename(spool->directory, STATE_NAME, NULL);
    g_autoptr(GError) failure = NULL;
    g_autoptr(GVariant) saved = variant_read(path, "(tv)", &failure);
    if (!saved && !g_error_matches(failure, G_FILE_ERROR, G_FILE_ERROR_NOENT))
        return fail(error, "%s; make it readable, or remove it to count from the start",
                    failure->message);
    if (saved)
        g_variant_get(saved, "(tv)", &spool->number, state);
    checkpoint_recover(spool, type, state, rows);
    if (*state && !g_variant_is_of_type(*state, G_VARIANT_TYPE(type))) {
        log_print(
            "%s is damaged, so processes that are still running are counted again from their start",
            path);
        g_clear_pointer(state, g_variant_unref);
    }
    batches_recover(spool);
    return true;
}

struct agent_spool *agent_spool_open(const char *directory, uint64_t max_bytes, const char *type,
                                     GVariant **state, GVariant **rows, GError **error)
{
    *state = *rows = NULL;
    int fd = g_mkdir_with_parents(directory, 0700) == 0
                 ? open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                 : -1;
    if (fd < 0 || access(directory, W_OK) != 0 || flock(fd, LOCK_EX | LOCK_NB) != 0) {
        fail(error, "cannot use %s: %s; choose another with --state", directory,
             errno == EWOULDBLOCK ? "another agent has it" : g_strerror(errno));
        close(fd);
        return NULL;
    }
    struct agent_spool *spool = g_new(struct agent_spool, 1);
    *spool =
        (struct agent_spool){.directory = g_strdup(directory),
                             .checkpoint_path = g_build_filename(directory, CHECKPOINT_NAME, NULL),
                             .lock_fd = fd,
                             .max_bytes = max_bytes};
    g_mutex_init(&spool->lock);
    g_cond_init(&spool->change);
    if (!recover(spool, type, state, rows, error))
        g_clear_pointer(&spool, agent_spool_close);
    return spool;
}

bool agent_spool_save(struct agent_spool *spool, GVariant *rows, GVariant *state, GError **error)
{
    uint64_t number = spool->number + (rows != NULL);
    g_autofree char *unfinished =
        g_strdup_printf("%s/%020" PRIu64 BATCH_SUFFIX UNFINISHED, spool->directory, number);
    g_autofree char *state_path = g_build_filename(spool->directory, STATE_NAME, NULL);
    g_autoptr(GVariant) saved = g_variant_ref_sink(g_variant_new("(tv)", (guint64)number, state));
    if ((rows && !variant_write(unfinished, rows, error)) ||
        !variant_write(state_path, saved, error))
        return false;
    spool->number = number;
    unlink(spool->checkpoint_path);
    g_autofree char *path = rows ? batch_publish(unfinished) : NULL;
    if (path)
        waiting_add(spool, path);
    return true;
}

bool agent_spool_checkpoint(struct agent_spool *spool, GVariant *rows, GVariant *state,
                            GError **error)
{
    g_autofree char *unfinished = g_strconcat(spool->checkpoint_path, UNFINISHED, NULL);
    g_autoptr(GVariant) saved = g_variant_ref_sink(
        g_variant_new("(tvm@" ROWS_TYPE ")", (guint64)spool->number, state, rows));
    unlink(unfinished); /* GLib would not truncate it */
    /* GLib's own way to replace a file waits for the disk. */
    return g_file_set_contents_full(unfinished, g_variant_get_data(saved),
                                    (gssize)g_variant_get_size(saved), G_FILE_SET_CONTENTS_NONE,
                                    0600, error) &&
           (rename(unfinished, spool->checkpoint_path) == 0 ||
            fail(error, "cannot replace %s: %s", spool->checkpoint_path, g_strerror(errno)));
}

static enum outcome batch_send(struct agent_spool *spool, const char *path, GError **error)
{
    g_autoptr(GVariant) rows = variant_read(path, ROWS_TYPE, error);
    if (!rows) {
        int cause = (*error)->code;
        bool is_shortage = cause == G_FILE_ERROR_MFILE || cause == G_FILE_ERROR_NFILE ||
                           cause == G_FILE_ERROR_NOMEM;
        return is_shortage ? OUTCOME_PUT_OFF : OUTCOME_HOPELESS;
    }
    if (!rows_are_intact(rows)) {
        fail(error, "%s is damaged", path);
        return OUTCOME_HOPELESS;
    }
    if (rows_send(spool->server, rows, error))
        return OUTCOME_SENT;
    if ((*error)->domain != CLICKHOUSE_REFUSAL)
        return OUTCOME_UNREACHED;
    if ((*error)->code == REFUSAL_PASSING)
        return OUTCOME_PUT_OFF;
    g_autoptr(GError) untold = NULL;
    if (!rows_send_gaps(spool->server, rows, &untold))
        log_print("reports will not tell of a refused batch: %s", untold->message);
    return OUTCOME_HOPELESS;
}

/* `latest` stays whatever its size. */
static void refused_prune(const struct agent_spool *spool, const char *latest)
{
    g_autoptr(GPtrArray) paths = refused_list(spool);
    uint64_t kept_bytes = file_size_bytes(latest);
    for (guint i = paths->len; i-- > 0;) {
        const char *path = paths->pdata[i];
        if (g_str_equal(path, latest))
            continue;
        kept_bytes += file_size_bytes(path);
        if (kept_bytes > spool->max_bytes / REFUSED_SHARE && unlink(path) == 0)
            log_print("removed %s to make room, and its intervals are lost; see --spool-size",
                      path);
    }
}

static void batch_set_aside(const struct agent_spool *spool, const char *path, const char *cause)
{
    g_autofree char *folder = g_build_filename(spool->directory, REFUSED_FOLDER, NULL);
    g_autofree char *aside =
        g_strdup_printf("%s/%020" PRIu64 BATCH_SUFFIX, folder, batch_number(path));
    if (g_mkdir_with_parents(folder, 0700) == 0 && rename(path, aside) == 0) {
        log_print("a batch is set aside as %s: %s", aside, cause);
        refused_prune(spool, aside);
    } else if (g_file_test(path, G_FILE_TEST_EXISTS)) {
        log_print("%s is left for the next start: %s", path, cause);
    } else {
        log_print("%s is gone, and its intervals are lost", path);
    }
}

/* Pauses are of random length, so that a fleet does not return to its server all at once. */
static void retry_wait(struct agent_spool *spool, int pause_us)
{
    gint64 until_us = g_get_monotonic_time() + g_random_int_range(pause_us / 2, pause_us);
    while (!spool->is_closing && g_cond_wait_until(&spool->change, &spool->lock, until_us))
        continue;
}

static void *send_all(void *state)
{
    struct agent_spool *spool = state;
    int pause_us = 0;
    g_mutex_lock(&spool->lock);
    while (!spool->is_closing) {
        const char *path = g_queue_peek_head(&spool->waiting);
        if (!path) {
            g_cond_wait(&spool->change, &spool->lock);
            continue;
        }
        g_mutex_unlock(&spool->lock);
        g_autoptr(GError) error = NULL;
        uint64_t size_bytes = file_size_bytes(path);
        enum outcome outcome = batch_send(spool, path, &error);
        bool is_kept = outcome == OUTCOME_UNREACHED || outcome == OUTCOME_PUT_OFF;
        if (outcome == OUTCOME_SENT)
            unlink(path);
        if (outcome == OUTCOME_HOPELESS)
            batch_set_aside(spool, path, error->message);
        else if (is_kept == (pause_us == 0))
            log_print("%s", is_kept ? error->message : "the server takes batches again");
        g_mutex_lock(&spool->lock);
        pause_us = is_kept ? CLAMP(2 * pause_us, FIRST_RETRY_US, LAST_RETRY_US) : 0;
        spool->failures += outcome != OUTCOME_SENT;
        spool->refusals += outcome == OUTCOME_HOPELESS;
        if (outcome == OUTCOME_PUT_OFF)
            g_queue_push_tail(&spool->waiting, g_queue_pop_head(&spool->waiting));
        if (is_kept) {
            retry_wait(spool, pause_us);
            continue;
        }
        g_free(g_queue_pop_head(&spool->waiting));
        spool->waiting_bytes = spool->waiting.length > 0
                                   ? spool->waiting_bytes - MIN(spool->waiting_bytes, size_bytes)
                                   : 0;
        g_cond_broadcast(&spool->change);
    }
    g_mutex_unlock(&spool->lock);
    return NULL;
}

void agent_spool_send_to(struct agent_spool *spool, struct clickhouse *server)
{
    spool->server = server;
    spool->sender = g_thread_new("sender", send_all, spool);
}

static void sender_stop(struct agent_spool *spool)
{
    gint64 until_us = g_get_monotonic_time() + CLOSING_US;
    g_mutex_lock(&spool->lock);
    while (spool->waiting.length > 0 && g_cond_wait_until(&spool->change, &spool->lock, until_us))
        continue;
    if (spool->waiting.length > 0)
        log_print("%u batches wait in %s for the next start", spool->waiting.length,
                  spool->directory);
    spool->is_closing = true;
    g_cond_broadcast(&spool->change);
    g_mutex_unlock(&spool->lock);
    clickhouse_abandon(spool->server);
    g_thread_join(spool->sender);
    clickhouse_free(spool->server);
}

void agent_spool_close(struct agent_spool *spool)
{
    if (spool->sender)
        sender_stop(spool);
    g_queue_clear_full(&spool->waiting, g_free);
    g_cond_clear(&spool->change);
    g_mutex_clear(&spool->lock);
    close(spool->lock_fd);
    g_free(spool->checkpoint_path);
    g_free(spool->directory);
    g_free(spool);
}

uint64_t agent_spool_bytes(struct agent_spool *spool)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&spool->lock);
    return spool->waiting_bytes;
}

uint64_t agent_spool_failures(struct agent_spool *spool)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&spool->lock);
    return spool->failures;
}

uint64_t agent_spool_refusals(struct agent_spool *spool)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&spool->lock);
    return spool->refusals;
}

bool agent_spool_has_room(struct agent_spool *spool, size_t size_bytes)
{
    return agent_spool_bytes(spool) + size_bytes <= spool->max_bytes;
}
