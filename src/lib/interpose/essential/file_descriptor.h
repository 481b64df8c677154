/* fileno(), without the lock or errno. */
#pragma once

#include <stdio.h>

enum {
    FILE_HAS_DESCRIPTOR = 0x2000 /* glibc's _IO_IS_FILEBUF */
};

/* Negative if there is none. In a stream on memory, _fileno is not even initialised. */
static inline __attribute__((no_sanitize("thread"))) int file_descriptor(FILE *file)
{
    return file != NULL && __atomic_load_n(&file->_flags, __ATOMIC_RELAXED) & FILE_HAS_DESCRIPTOR
               ? __atomic_load_n(&file->_fileno, __ATOMIC_RELAXED)
               : -1;
}
