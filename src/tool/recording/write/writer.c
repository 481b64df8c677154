#include "tool/recording/write/writer.h"

#include "tool/recording/write/pack.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

enum {
    QUEUE_MAX_BYTES = 32 << 20
};

struct writer {
    struct destination destination;
    int fd; /* for writer_start() */
    char *name;
    const struct resolver *resolver;
    GThread *thread;

    /* Under the lock. */
    GMutex lock;
    GCond changed;
    GQueue chunks; /* struct buffer */
    size_t queued_bytes;
    bool is_finishing;
    GError *failure;
};

bool chunk_write(int fd, const struct buffer *chunk)
{
    for (size_t done = 0; done < chunk->size;) {
        ssize_t bytes = write(fd, chunk->data + done, chunk->size - done);
        if (bytes < 0)
            return false;
        done += (size_t)bytes;
    }
    return true;
}

static bool append_to_fd(void *state, const struct buffer *chunk, GError **error)
{
    const struct writer *writer = state;
    return chunk_write(writer->fd, chunk) ||
           fail(error, "cannot write %s: %s", writer->name, g_strerror(errno));
}

/* Returns NULL when there will be no more. */
static struct buffer *await_chunk(struct writer *writer)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->lock);
    while (g_queue_is_empty(&writer->chunks) && !writer->is_finishing)
        g_cond_wait(&writer->changed, &writer->lock);
    return g_queue_pop_head(&writer->chunks);
}

static void retire_chunk(struct writer *writer, struct buffer *chunk, GError *failure)
{
    g_mutex_lock(&writer->lock);
    writer->queued_bytes -= chunk->size;
    writer->failure = failure;
    g_cond_broadcast(&writer->changed);
    g_mutex_unlock(&writer->lock);
    buffer_free(chunk);
    g_free(chunk);
}

static void *write_chunks(void *state)
{
    struct writer *writer = state;
    struct packer *packer = packer_new(writer->resolver);
    struct buffer packed = {0};
    GError *failure = NULL;
    for (struct buffer *chunk; (chunk = await_chunk(writer));) {
        if (!failure && !packer_pack(packer, chunk, &packed))
            fail(&failure, "cannot write %s: out of memory", writer->name);
        if (!failure)
            writer->destination.append(writer->destination.state, &packed, &failure);
        retire_chunk(writer, chunk, failure);
    }
    buffer_free(&packed);
    packer_free(packer);
    return NULL;
}

struct writer *writer_start_to(struct destination destination, const char *name,
                               const struct resolver *resolver)
{
    struct writer *writer = g_new0(struct writer, 1);
    writer->destination = destination;
    writer->name = g_strdup(name);
    writer->resolver = resolver;

    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    writer->thread = g_thread_new("tacho writer", write_chunks, writer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return writer;
}

struct writer *writer_start(int fd, const char *name, const struct resolver *resolver)
{
    /* The writer thread reads neither field until it receives a chunk. */
    struct writer *writer = writer_start_to((struct destination){0}, name, resolver);
    writer->destination = (struct destination){writer, append_to_fd};
    writer->fd = fd;
    return writer;
}

static void take_chunk(void *state, struct buffer chunk)
{
    struct writer *writer = state;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->lock);
    while (writer->queued_bytes >= QUEUE_MAX_BYTES)
        g_cond_wait(&writer->changed, &writer->lock);
    writer->queued_bytes += chunk.size;
    g_queue_push_tail(&writer->chunks, g_memdup2(&chunk, sizeof chunk));
    g_cond_broadcast(&writer->changed);
}

static void hold_module(void *state, const struct module_identity *module)
{
    const struct resolver *resolver = ((struct writer *)state)->resolver;
    resolver->hold(resolver->state, module);
}

struct chunk_sink writer_sink(struct writer *writer)
{
    return (struct chunk_sink){
        .state = writer, .chunk = take_chunk, .module = writer->resolver ? hold_module : NULL};
}

bool writer_has_failed(struct writer *writer)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&writer->lock);
    return writer->failure != NULL;
}

bool writer_finish(struct writer *writer, GError **error)
{
    g_mutex_lock(&writer->lock);
    writer->is_finishing = true;
    g_cond_broadcast(&writer->changed);
    g_mutex_unlock(&writer->lock);
    g_thread_join(writer->thread);

    GError *failure = writer->failure;
    g_free(writer->name);
    g_free(writer);
    if (failure)
        g_propagate_error(error, failure);
    return failure == NULL;
}
