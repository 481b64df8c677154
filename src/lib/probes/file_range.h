/* The bytes that a file lock covers. */
#pragma once

#include <fcntl.h>
#include <stdint.h>

/* A length of 0 reaches to the end, and flock's has an offset of -1. */
struct file_range {
    int64_t offset;
    int64_t length;
};

#define FILE_RANGE_OF_FLOCK ((struct file_range){-1, 0})
#define FILE_RANGE_ALL ((struct file_range){INT64_MIN, 0})

/* One that is relative to the position or the end is taken for the whole file. */
static inline struct file_range file_range_of(const struct flock *lock)
{
    return lock->l_whence == SEEK_SET && lock->l_len >= 0
               ? (struct file_range){lock->l_start, lock->l_len}
               : (struct file_range){0, 0};
}
