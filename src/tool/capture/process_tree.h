/* Some processes and their descendants, as /proc shows them. */
#pragma once

#include "common/format/region.h"

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

struct tree_process {
    pid_t pid; /* the caller's for it, like the next */
    pid_t parent_pid;
    pid_t own_pid;    /* in its own PID namespace */
    uint64_t born_ns; /* CLOCK_BOOTTIME */
};

struct process_tree;

struct process_tree *process_tree_new(bool ignores_descendants);
void process_tree_free(struct process_tree *tree);

/* False if no such process runs. A zombie does not. */
bool process_tree_add(struct process_tree *tree, pid_t pid);

/* Adds new descendants and drops those that have ended. An orphan stays. The caller is never in
 * it. It reads a file for each process of the machine. */
void process_tree_scan(struct process_tree *tree);

/* Only drops those that have ended. */
void process_tree_prune(struct process_tree *tree);

/* Its struct tree_process pointers, which hold until the tree changes. Free the array. */
GPtrArray *process_tree_list(const struct process_tree *tree);
const struct tree_process *process_tree_find(const struct process_tree *tree, pid_t pid);

/* The same without a scan: it adds the process if it descends from one in the tree. */
const struct tree_process *process_tree_adopt(struct process_tree *tree, pid_t pid);

bool process_runs(pid_t pid);

/* The caller's PID for the process that made a region, or 0 if it sees none. */
pid_t identity_visible_pid(const struct process_identity *identity);

/* The process that a thread is in, or `tid` if there is no such thread. */
pid_t task_process(pid_t tid);
