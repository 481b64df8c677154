/* What /proc says of another process and its threads. A reader fails if the task is gone. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Reads /proc/PID/task/TID/FILE, or with a tid of 0 /proc/PID/FILE, and terminates it. Returns the
 * length, or -1 with errno set. */
ssize_t proc_read(pid_t pid, pid_t tid, const char *file, char *text, size_t capacity);

/* The number after a label such as "\nThreads:"; 0 if there is none. */
uint64_t proc_number_after(const char *text, const char *label);

/* The same for the id of a process, as after "\nTgid:". */
pid_t proc_process_after(const char *text, const char *label);

/* NULL if it cannot be read. */
char *proc_executable(pid_t pid);

/* The inode of its PID namespace; 0 if it cannot be read. */
uint64_t proc_pid_namespace(pid_t pid);

/* The id that the thread has in its own PID namespace. */
pid_t proc_own_tid(pid_t pid, pid_t tid);

/* The pid_t of each thread, or with a pid of 0 of each process. */
GArray *proc_list(pid_t pid);

enum {
    PROC_STATUS_BYTES = 8192
};

struct proc_stat {
    char name[64];
    char state;
    pid_t parent_pid;
    bool is_exiting;
    bool is_kernel_thread;
    bool is_killed; /* it will run no more of the program */
    bool is_forked; /* and has not exec'd */
    uint64_t minor_faults;
    uint64_t major_faults;
    uint64_t system_ns; /* in whole clock ticks */
    uint64_t thread_count;
    uint64_t start_ticks; /* tells two users of one pid apart */
    uint64_t layout;      /* changes with an exec, and is 0 during one */
    int wait_status;      /* of a zombie */
};

bool proc_read_stat(pid_t pid, pid_t tid, struct proc_stat *stat);

/* The counts of a running thread are up to a scheduler tick old. */
struct proc_schedule {
    uint64_t cpu_ns;
    uint64_t queued_ns; /* runnable, up to the start of its latest turn */
    uint64_t turns;     /* on a CPU */
};

bool proc_read_schedule(pid_t pid, pid_t tid, struct proc_schedule *schedule);

/* Of all its threads, past and present; 0 if it is gone. */
uint64_t proc_cpu_ns(pid_t pid);

/* A clause that names what keeps the caller from reading the process's stacks, and the fix. NULL if
 * nothing does. */
char *proc_obstacle(pid_t pid);

/* Takes each CPU's steal time from the text of /proc/stat into `ticks`, an array of uint64_t.
 * Returns the most by which one rose. */
uint64_t proc_steal_advance(GArray *ticks, const char *stat);
