/* The files of a folder that have one ending. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Their paths, in the order of their names. */
GPtrArray *folder_list(const char *directory, const char *suffix);

/* 0 if the file is gone. */
uint64_t file_size_bytes(const char *path);
