/* A thread that the caller has seized with ptrace: its registers, and the undoing of what a stop
 * does to its system call. Safe in the child of a fork. */
#pragma once

#include "tool/capture/process_space.h"

#include <sys/user.h>

/* What /proc says of a thread. */
struct tracee_state {
    bool is_runnable;
    pid_t parent;
    uint64_t sleeps; /* voluntary switches, of which a ptrace stop is one */
    uint64_t runs;   /* how often it was given a CPU; 0 if the kernel does not say */
    uint64_t ran_ns;
};

bool tracee_state_read(pid_t pid, pid_t tid, struct tracee_state *state);

struct tracee {
    pid_t pid;
    pid_t tid;
    struct user_regs_struct registers; /* at the first stop */
    long call;                         /* that it was about to return from, or -1 */
    long result;
    size_t piece_bytes; /* of the transfer, that it is now being made to move */
};

/* The rest is for a stopped thread. False if it is gone, or runs 32-bit code. */
bool tracee_load(struct tracee *tracee);

struct thread_registers tracee_registers(const struct tracee *tracee);

/* Its pthread_t, or 0 if that is not known. */
uintptr_t tracee_handle(const struct tracee *tracee);

/* Whether the stop ended a wait. */
bool tracee_was_waiting(const struct tracee *tracee);

/* Whether its call is of a kind that sleeps until something else happens. */
bool tracee_call_may_sleep(const struct tracee *tracee);

/* The kernel restarts most calls after a stop, but fails epoll_wait(), sigtimedwait(), semop() and
 * sockets with timeouts. This restarts those too, unless a signal handler is about to run. */
void tracee_restart_wait(const struct tracee *tracee);

/* A stop also cuts short a blocking transfer that has moved some bytes. If so, this resumes the
 * thread to move the rest, and returns true. Call tracee_transfer_step() at each system-call stop
 * for as long as that returns true, and then, or at any other stop, tracee_transfer_end(). */
bool tracee_transfer_resume(struct tracee *tracee);
bool tracee_transfer_step(struct tracee *tracee);
void tracee_transfer_end(struct tracee *tracee);
