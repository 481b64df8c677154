#include "tool/capture/watch.h"

#include "common/format/chunk.h"
#include "tool/recording/write/writer.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

struct watch {
    const struct target *target; /* with `consumer`; or else `family` */
    struct family *family;
    const struct resolver *resolver;
    struct consumer *consumer;
    int fd; /* raw chunks, in memory */
    int write_error;
};

static void take_chunk(void *state, struct buffer chunk)
{
    struct watch *watch = state;
    chunk_end(&chunk);
    if (chunk.failed)
        watch->write_error = ENOMEM;
    else if (!chunk_write(watch->fd, &chunk))
        watch->write_error = errno;
    buffer_free(&chunk);
}

static void hold_module(void *state, const struct module_identity *module)
{
    const struct resolver *resolver = ((struct watch *)state)->resolver;
    resolver->hold(resolver->state, module);
}

static bool refuse(const struct watch *watch, int number, GError **error)
{
    return fail(error, "cannot hold the records of %s: %s",
                watch->target ? watch->target->name : family_head(watch->family)->name,
                g_strerror(number));
}

static bool file_renew(struct watch *watch, GError **error)
{
    if (watch->fd >= 0)
        close(watch->fd);
    watch->fd = memfd_create("tacho-watch", MFD_CLOEXEC);
    return watch->fd >= 0 || refuse(watch, errno, error);
}

static struct chunk_sink sink_of(struct watch *watch)
{
    return (struct chunk_sink){
        .state = watch, .chunk = take_chunk, .module = watch->resolver ? hold_module : NULL};
}

struct watch *watch_new(const struct target *target, uint64_t last_ns,
                        const struct resolver *resolver, GError **error)
{
    struct watch *watch = g_new(struct watch, 1);
    *watch = (struct watch){.target = target, .resolver = resolver, .fd = -1};
    watch->consumer = target_follow(target, last_ns, sink_of(watch), error);
    if (!watch->consumer || !file_renew(watch, error))
        g_clear_pointer(&watch, watch_free);
    return watch;
}

struct watch *watch_family_new(struct family *family, const struct resolver *resolver,
                               GError **error)
{
    struct watch *watch = g_new(struct watch, 1);
    *watch = (struct watch){.family = family, .resolver = resolver, .fd = -1};
    if (!file_renew(watch, error) || !family_follow(family, 0, sink_of(watch), error))
        g_clear_pointer(&watch, watch_free);
    return watch;
}

void watch_free(struct watch *watch)
{
    if (watch->family)
        family_finish(watch->family);
    consumer_destroy(watch->consumer);
    if (watch->fd >= 0)
        close(watch->fd);
    g_free(watch);
}

struct consumer *watch_consumer(const struct watch *watch)
{
    return watch->consumer;
}

size_t watch_poll(struct watch *watch)
{
    return consumer_poll(watch->consumer);
}

struct recording *watch_take(struct watch *watch, GError **error)
{
    if (watch->family)
        family_flush(watch->family);
    else
        target_flush(watch->target, watch->consumer);
    if (watch->write_error != 0) {
        refuse(watch, watch->write_error, error);
        return NULL;
    }
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", watch->fd);
    struct recording *recording = recording_open(path, watch->resolver, error);
    if (recording && !file_renew(watch, error))
        g_clear_pointer(&recording, recording_close);
    return recording;
}
