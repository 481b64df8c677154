/* A download is never cancelled, only left behind: libdebuginfod takes up to a second to notice,
 * and some versions then note in the cache, for every program, that the server lacks the file. */
#include "tool/symbols/debuginfod.h"

#include "tool/util/progress.h"

#include <dlfcn.h>
#include <errno.h>
#include <glib.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    THREAD_COUNT = 4,
    LOOK_US = 100 * 1000,
    /* Given back for each answer, so that many round trips to a sound server are not silence. */
    ROUND_TRIP_US = 500 * 1000,
};

struct download {
    char *build_id;   /* hexadecimal */
    char *cache_path; /* where libdebuginfod should put it */
    int64_t asked_us;

    /* Under the lock. */
    long done_bytes;
    long total_bytes; /* 0 or less if unknown */
    uint64_t signs_of_life;
    bool is_deferred;
    bool has_ended;
    char *path; /* NULL unless it has arrived */
};

static struct {
    GMutex lock;
    GCond ended;
    GThreadPool *threads;
    GHashTable *downloads; /* by cache path */
    guint unended_count;
    int64_t allowed_silence_us;
    int64_t silence_left_us;
    int64_t deadline_us;
    const char *problem;
} client;

static _Thread_local struct download *running;
static _Thread_local const struct download *deferred;

#define LOCKED G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&client.lock)

bool debuginfod_is_set(void)
{
    const char *urls = g_getenv("DEBUGINFOD_URLS");
    return urls && urls[strspn(urls, " \t\r\n")];
}

/* Until a server sends, `done` counts these calls instead of bytes. */
static int note_progress(G_GNUC_UNUSED void *handle, long done, long total)
{
    LOCKED;
    running->signs_of_life += done > running->done_bytes + 1;
    running->done_bytes = done;
    running->total_bytes = total;
    return 0;
}

/* Returns the problem, or NULL. libdebuginfod is loaded on demand, as libdw does it: it brings in
 * curl and a TLS library, which would slow the start of every command. */
static const char *ask_servers(const char *build_id, char **path)
{
    void *library = dlopen("libdebuginfod.so.1", RTLD_NOW);
    if (!library)
        return "libdebuginfod.so.1 cannot be loaded, so no debuginfod server was asked";
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    void (*watch)(void *, typeof(note_progress) *) = dlsym(library, "debuginfod_set_progressfn");
    int (*find)(void *, const char *, int, char **) = dlsym(library, "debuginfod_find_debuginfo");
    void (*end)(void *) = dlsym(library, "debuginfod_end");
    void *handle = begin();
    if (!handle)
        return "libdebuginfod could not start";
    watch(handle, note_progress);
    int fd = find(handle, build_id, 0, path);
    end(handle);
    if (fd >= 0)
        close(fd);
    if (fd >= 0 || fd == -ENOENT)
        return NULL;
    g_autofree char *problem = g_strconcat("a debuginfod request failed: ", g_strerror(-fd), NULL);
    return g_intern_string(problem);
}

static void download_run(void *download, G_GNUC_UNUSED void *unused)
{
    running = download;
    g_autofree char *path = NULL;
    const char *problem = ask_servers(running->build_id, &path);
    LOCKED;
    running->path = path ? g_canonicalize_filename(path, NULL) : NULL;
    running->has_ended = true;
    client.problem = client.problem ?: problem;
    client.unended_count--;
    g_cond_broadcast(&client.ended);
}

static void client_start(void)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    client.threads = g_thread_pool_new(download_run, NULL, THREAD_COUNT, true, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    client.downloads = g_hash_table_new(g_str_hash, g_str_equal);
}

static struct download *download_begin(const char *build_id, const char *cache_path)
{
    if (!client.downloads)
        client_start();
    struct download *download = g_hash_table_lookup(client.downloads, cache_path);
    if (download)
        return download;
    download = g_new(struct download, 1);
    *download = (struct download){.build_id = g_strdup(build_id),
                                  .cache_path = g_strdup(cache_path),
                                  .asked_us = g_get_monotonic_time()};
    g_hash_table_insert(client.downloads, download->cache_path, download);
    client.unended_count++;
    if (client.threads)
        g_thread_pool_push(client.threads, download, NULL);
    return download;
}

static void wait_until(const struct download *download, int64_t deadline_us)
{
    while (!download->has_ended && g_cond_wait_until(&client.ended, &client.lock, deadline_us))
        ;
}

static void wait_while_alive(const struct download *download)
{
    struct progress progress = progress_begin("Downloading a debug file", 0);
    while (!download->has_ended && client.silence_left_us > 0) {
        uint64_t signs_before = download->signs_of_life;
        wait_until(download, g_get_monotonic_time() + LOOK_US);
        if (download->has_ended)
            client.silence_left_us =
                MIN(client.silence_left_us + ROUND_TRIP_US, client.allowed_silence_us);
        else if (download->signs_of_life == signs_before)
            client.silence_left_us -= LOOK_US;
        progress.total = (uint64_t)MAX(download->total_bytes, 0);
        progress_update(&progress, download->signs_of_life ? (uint64_t)download->done_bytes : 0);
    }
    progress_end(&progress);
}

/* As libdebuginfod chooses it. Looking there first spares a thread and the wait for it. */
static char *cache_directory_new(void)
{
    const char *chosen = g_getenv("DEBUGINFOD_CACHE_PATH");
    if (chosen && *chosen)
        return g_canonicalize_filename(chosen, NULL);
    char *early = g_build_filename(g_get_home_dir(), ".debuginfod_client_cache", NULL);
    if (g_file_test(early, G_FILE_TEST_EXISTS))
        return early;
    g_free(early);
    return g_build_filename(g_get_user_cache_dir(), "debuginfod_client", NULL);
}

struct elf_file *debuginfod_fetch(struct build_id id)
{
    if (!debuginfod_is_set() || !id.size_bytes)
        return NULL;
    g_autofree char *build_id = build_id_hexadecimal(id);
    g_autofree char *cache = cache_directory_new();
    g_autofree char *cache_path = g_build_filename(cache, build_id, "debuginfo", NULL);
    struct elf_file *cached = elf_file_open(cache_path);
    if (cached)
        return cached;

    LOCKED;
    struct download *download = download_begin(build_id, cache_path);
    wait_until(download, client.deadline_us);
    wait_while_alive(download);
    download->is_deferred |= !download->has_ended;
    /* What is being read must not change its names halfway. */
    if (!download->has_ended && !client.allowed_silence_us)
        deferred = download;
    return download->path ? elf_file_open(download->path) : NULL;
}

void debuginfod_allow_silence(int silence_s)
{
    gint64 chosen_s = g_ascii_strtoll(g_getenv("DEBUGINFOD_TIMEOUT") ?: "", NULL, 10);
    LOCKED;
    if (!client.allowed_silence_us)
        client.silence_left_us = client.allowed_silence_us =
            (chosen_s > 0 ? MIN(chosen_s, INT_MAX) : silence_s) * G_USEC_PER_SEC;
}

/* Under the lock. */
static GList *downloads_list(void)
{
    return client.downloads ? g_hash_table_get_values(client.downloads) : NULL;
}

bool debuginfod_await(int limit_ms)
{
    LOCKED;
    int64_t limit_us = limit_ms * G_TIME_SPAN_MILLISECOND;
    client.deadline_us = g_get_monotonic_time() + limit_us;
    g_autoptr(GList) downloads = downloads_list();
    for (const GList *link = downloads; link; link = link->next)
        wait_until(link->data, ((const struct download *)link->data)->asked_us + limit_us);
    bool has_news = false;
    for (const GList *link = downloads; link; link = link->next) {
        const struct download *download = link->data;
        has_news |= download->is_deferred && download->path;
    }
    return has_news;
}

const struct download *debuginfod_take_deferred(void)
{
    return g_steal_pointer(&deferred);
}

bool download_has_arrived(const struct download *download)
{
    LOCKED;
    return download->path != NULL;
}

bool debuginfod_is_late(void)
{
    LOCKED;
    return client.unended_count > 0 || (client.allowed_silence_us && !client.silence_left_us);
}

const char *debuginfod_problem(void)
{
    if (debuginfod_is_late())
        return "the debuginfod server did not send all debug files in time";
    LOCKED;
    return client.problem;
}

/* libdebuginfod writes to debuginfo.XXXXXX beside the cached file. Other programs may be doing the
 * same, so only files that this process has open are its own. */
static void remove_partial_files(void)
{
    g_autoptr(GDir) descriptors = g_dir_open("/proc/self/fd", 0, NULL);
    g_autoptr(GList) downloads = downloads_list();
    for (const char *number; descriptors && (number = g_dir_read_name(descriptors));) {
        g_autofree char *link = g_build_filename("/proc/self/fd", number, NULL);
        g_autofree char *path = g_file_read_link(link, NULL);
        for (const GList *item = downloads; path && item; item = item->next) {
            const struct download *download = item->data;
            g_autofree char *pattern = g_strdup_printf("*/%s/debuginfo.??????", download->build_id);
            if (!download->has_ended && g_pattern_match_simple(pattern, path))
                unlink(path);
        }
    }
}

bool debuginfod_abandon(void)
{
    LOCKED;
    if (client.unended_count > 0)
        remove_partial_files();
    return client.unended_count > 0;
}
