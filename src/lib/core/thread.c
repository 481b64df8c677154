#include "lib/core/thread.h"

#include "common/settings/name_filter.h"
#include "lib/core/catalogue.h"
#include "lib/core/latch.h"
#include "lib/core/slot.h"

#include <errno.h>
#include <sys/prctl.h>
#include <unistd.h>

THREAD_LOCAL struct thread_mount thread_mount;

bool thread_exists(pid_t tid)
{
    int saved_errno = errno;
    bool exists = tgkill(getpid(), tid, 0) == 0 || errno != ESRCH;
    errno = saved_errno;
    return exists;
}

bool thread_pin(struct live_thread *thread)
{
    uint32_t pins = atomic_load(&thread->pins);
    while (pins & THREAD_PINNABLE)
        /* Pairs with the store in thread_begin(). */
        if (atomic_compare_exchange_weak(&thread->pins, &pins, pins + 1))
            return true;
    return false;
}

void thread_unpin(struct live_thread *thread)
{
    atomic_fetch_sub_explicit(&thread->pins, 1, memory_order_release);
}

void thread_count_loss(struct live_thread *thread, enum loss_cause cause, uint64_t records)
{
    _Atomic uint64_t *counts = thread != NULL ? thread->slot->loss : recorder.region->loss;
    atomic_fetch_add_explicit(&counts[cause], records, memory_order_relaxed);
}

struct channel *thread_hold_channel(struct live_thread *thread)
{
    for (int kind = 0; thread != NULL && kind < CHANNEL_COUNT; kind++)
        if (channel_try_hold(&thread->channels[kind]))
            return &thread->channels[kind];
    return NULL;
}

void thread_count_unwritten(struct live_thread *thread)
{
    thread_count_loss(thread, thread != NULL ? LOSS_BUSY : LOSS_NO_SLOT, 1);
}

bool thread_update_cpu(struct live_thread *thread)
{
    uint64_t cpu_ns = clock_ns(thread_cpu_clock(thread, CPU_CLOCK_EXACT));
    if (cpu_ns != 0)
        atomic_store_explicit(&thread->slot->cpu_ns, cpu_ns, memory_order_relaxed);
    return cpu_ns != 0;
}

void thread_restore_mount(struct live_thread *thread)
{
    atomic_store(&thread->itself.impersonated_id, thread_mount.impersonated_id);
    /* Another thread may have found the entry and excluded it already. */
    if (thread_mount.is_excluded)
        thread_set_excluded(thread, true);
}

void exclusion_notice(void)
{
    catalogue_notice("The program excluded some threads or fibers for a time, so they lack "
                     "zones, markers and samples.");
}

/* Brings what follows from the exclusion in line with it, however many threads change it at once.
 *
 * Only a thread itself can close its channel's fast paths with channel_allow_fast(), since it may
 * be about to open them. Others bar them, which also slows the fibers that the thread runs. */
static void exclusion_show(struct live_thread *thread, bool is_own, bool has_slot)
{
    for (;; is_own = false) {
        bool is_excluded = atomic_load(&thread->itself.is_excluded);
        channel_bar_fast(&thread->channels[CHANNEL_EVENTS], is_excluded && !is_own);
        if (has_slot)
            atomic_store(&thread->itself.zones->is_hidden, is_excluded);
        if (has_slot && is_excluded)
            exclusion_notice();
        if (atomic_load(&thread->itself.is_excluded) == is_excluded)
            return;
    }
}

void thread_set_own_excluded(struct live_thread *thread, bool is_excluded)
{
    if (thread != thread_self) {
        thread_set_excluded(thread, is_excluded);
        return;
    }
    atomic_store(&thread->itself.is_excluded, is_excluded);
    exclusion_show(thread, true, true);
    channel_allow_fast(&thread->channels[CHANNEL_EVENTS], false);
}

void thread_set_excluded(struct live_thread *thread, bool is_excluded)
{
    lock_take(&thread->lock, LOCK_THREAD);
    bool is_change = atomic_exchange(&thread->itself.is_excluded, is_excluded) != is_excluded;
    bool is_recorded = thread->is_recorded;
    exclusion_show(thread, false, is_recorded);
    lock_give(&thread->lock, LOCK_THREAD);
    /* It may be in a wait, which a parked service thread would go on recording. */
    if (is_change && is_recorded)
        recorder_wake_service();
}

uint64_t thread_system_ns(const struct live_thread *thread)
{
    /* In this order, a tick between the two reads cannot pass for system time. */
    uint64_t total_ns = clock_ns(thread_cpu_clock(thread, CPU_CLOCK_TICKS));
    uint64_t user_ns = clock_ns(thread_cpu_clock(thread, CPU_CLOCK_USER_TICKS));
    return total_ns > user_ns ? total_ns - user_ns : 0;
}

struct filters {
    _Alignas(latch_word) char samples[SETTINGS_NAME_BYTES];
    char markers[SETTINGS_NAME_BYTES];
};

static _Atomic uint64_t filters_count;
static struct filters filters_copies[2];

struct thread_name thread_name_make(const char *text)
{
    struct thread_name name = {{0}};
    size_t length = strnlen(text, sizeof name.text - 1);
    for (int i = 0; i < 3 && ((uint8_t)text[length] & 0xc0) == 0x80; i++)
        length--;
    memcpy(name.text, text, length);
    return name;
}

struct thread_name thread_name_read(const struct live_thread *thread)
{
    struct thread_name name;
    latch_read(&thread->name_count, thread->names, &name, sizeof name);
    return name;
}

/* A thread can have a name too briefly for any reader to see it. */
static void patterns_note(const char *filter, const char *name, bool is_main)
{
    if (name_filter_is_default(filter))
        return;
    for (struct name_pattern pattern; name_pattern_next(&filter, &pattern);)
        if (name_pattern_matches(&pattern, name, is_main))
            catalogue_name(CATALOGUE_THREAD_PATTERN, pattern.text, pattern.length);
}

static void filters_apply(struct live_thread *thread, const char *name)
{
    struct filters filters;
    latch_read(&filters_count, filters_copies, &filters, sizeof filters);
    thread->wants_samples = name_filter_passes(filters.samples, name, thread->is_main);
    atomic_store(&thread->is_muted, !name_filter_passes(filters.markers, name, thread->is_main));
    if (thread->slot != NULL) {
        patterns_note(filters.samples, name, thread->is_main);
        patterns_note(filters.markers, name, thread->is_main);
    }
}

static void name_publish(struct live_thread *thread, const struct thread_name *name)
{
    struct thread_identity identity;
    slot_read_identity(thread->slot, &identity);
    if (strcmp(identity.name, name->text) == 0)
        return;
    memcpy(identity.name, name->text, sizeof identity.name);
    identity.name_version++;
    slot_write_identity(thread->slot, &identity);
}

static void name_set(struct live_thread *thread, const char *text)
{
    struct thread_name name = thread_name_make(text);
    latch_write(&thread->name_count, thread->names, &name, sizeof name);
    filters_apply(thread, name.text);
    if (thread->is_recorded) {
        name_publish(thread, &name);
        recorder.hooks->thread_changed(thread);
    }
}

static void kernel_name_keep(struct live_thread *thread, const char *kernel_name)
{
    size_t length = strnlen(kernel_name, sizeof thread->kernel_name - 1);
    *(char *)mempcpy(thread->kernel_name, kernel_name, length) = '\0';
}

void thread_name_begin(struct live_thread *thread, const char *kernel_name)
{
    kernel_name_keep(thread, kernel_name);
    name_set(thread, thread->kernel_name);
}

void thread_rename(struct live_thread *thread, const char *name)
{
    lock_take(&thread->lock, LOCK_THREAD);
    name_set(thread, name);
    lock_give(&thread->lock, LOCK_THREAD);
}

void thread_follow_kernel_name(struct live_thread *thread, const char *kernel_name)
{
    lock_take(&thread->lock, LOCK_THREAD);
    if (strcmp(thread->kernel_name, kernel_name) != 0) {
        kernel_name_keep(thread, kernel_name);
        if (!atomic_load(&thread->is_registered))
            name_set(thread, thread->kernel_name);
    }
    lock_give(&thread->lock, LOCK_THREAD);
}

void thread_follow_own_kernel_name(struct live_thread *thread)
{
    char name[KERNEL_NAME_BYTES] = "";
    prctl(PR_GET_NAME, name);
    thread_follow_kernel_name(thread, name);
}

void thread_filters_configure(const struct settings *settings)
{
    struct filters filters;
    memcpy(filters.samples, settings->sample_threads, sizeof filters.samples);
    memcpy(filters.markers, settings->marker_threads, sizeof filters.markers);
    latch_write(&filters_count, filters_copies, &filters, sizeof filters);
}

void thread_filter(struct live_thread *thread)
{
    lock_take(&thread->lock, LOCK_THREAD);
    name_set(thread, thread_name_read(thread).text);
    lock_give(&thread->lock, LOCK_THREAD);
}
