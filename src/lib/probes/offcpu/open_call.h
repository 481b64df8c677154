/* Notes in a thread's slot which call it is in, for whoever finds it hung, stopped or killed. See
 * struct open_call. Safe in a signal handler. */
#pragma once

#include "lib/core/stacks.h"
#include "lib/probes/timed_call.h"

static inline void open_call_begin(struct wait_account *account, const struct call_note *note)
{
    struct open_call *open = account->open;
    account->is_in_call = true;
    account->call_sp = note->caller_sp;
    /* Pairs with the fence before a reader's second look at the start. */
    atomic_thread_fence(memory_order_release);
    atomic_store_explicit(&open->object, note->object, memory_order_relaxed);
    atomic_store_explicit(&open->threshold_ticks, note->threshold_ticks, memory_order_relaxed);
    atomic_store_explicit(&open->place, note->place, memory_order_relaxed);
    atomic_store_explicit(&open->call, note->call, memory_order_relaxed);
    /* Pairs with a reader's first load. */
    atomic_store_explicit(&open->start_ticks, note->start_ticks, memory_order_release);
}

/* A wait leaves the slot before it is recorded. */
static inline void open_call_hide(struct wait_account *account)
{
    atomic_store_explicit(&account->open->start_ticks, 0, memory_order_relaxed);
}

/* Until this, a sample leaves the call's time for the call to record. */
static inline void open_call_end(struct wait_account *account)
{
    open_call_hide(account);
    atomic_signal_fence(memory_order_seq_cst);
    account->is_in_call = false;
}

/* The note that a call in a signal handler is about to replace. */
static inline struct call_note open_call_read(const struct wait_account *account)
{
    const struct open_call *open = account->open;
    return (struct call_note){.start_ticks = open->start_ticks,
                              .object = open->object,
                              .threshold_ticks = open->threshold_ticks,
                              .caller_sp = account->call_sp,
                              .place = open->place,
                              .call = open->call};
}

/* Says that the slot no longer has the stack or the cause of any call. */
void open_call_forget(struct slot *slot);

/* Ends the note of a call that a jump or an exception has left, now that the thread is at `sp`. */
void open_call_abandon(struct live_thread *thread, uintptr_t sp);

/* The stack, from the wrapper outwards, in a workspace that the caller returns; or NULL. */
struct stack_workspace *call_stack_capture(struct live_thread *thread,
                                           const struct timed_call *timed);

/* Keeps the stack for later calls from the same place. */
void open_call_keep_stack(struct live_thread *thread, const struct timed_call *timed,
                          const struct stack_workspace *stack);

/* Keeps the stack and the cause of a call that is about to be made. Returns whether it did. */
bool open_call_describe(struct live_thread *thread, const struct timed_call *timed);
