/* Where one build of CPython keeps what is read of it, and how to read that. */
#pragma once

#include "common/interpreter/interpreter.h"

#include <string.h>

/* The name; its offset in 3.10, 3.11 and 3.12; the word of _Py_DebugOffsets that holds it in 3.13
 * and 3.14. A 0 there means that the version lacks it, or that layout.c derives it.
 * tests/python/offsets.c compares each with the headers. */
/* clang-format off */
#define CPYTHON_OFFSETS(X)                              \
    X(runtime_interpreters,   32,  40,  40,  5,  5)     \
    X(runtime_gil,           352, 360,   0,  0,  0)     \
    X(interpreter_next,        0,   0,   0,  8,  8)     \
    X(interpreter_threads,     8,  16,  72,  9,  9)     \
    X(interpreter_gil,         0,   0, 384, 14, 15)     \
    X(interpreter_own_gil,     0,   0,   0, 15, 16)     \
    X(gil_holder,              8,   8,   8, 18, 19)     \
    X(gil_locked,             16,  16,  16, 17, 18)     \
    X(thread_previous,         0,   0,   0, 20, 23)     \
    X(thread_next,             8,   8,   8, 21, 24)     \
    X(thread_interpreter,     16,  16,  16, 22, 25)     \
    X(thread_frame,           24,   0,   0, 23, 26)     \
    X(thread_cframe,          48,  56,  56,  0,  0)     \
    X(thread_root_cframe,    264, 336, 272,  0,  0)     \
    X(thread_handle,         176, 152, 136, 24, 27)     \
    X(thread_tid,              0, 160, 144, 25, 28)     \
    X(thread_serial,         256, 240, 224,  0,  0)     \
    X(thread_data_stack,       0, 296, 232, 26, 29)     \
    X(cframe_frame,            0,   8,   0,  0,  0)     \
    X(cframe_previous,         8,  16,   8,  0,  0)     \
    X(frame_previous,         24,  48,   8, 29, 32)     \
    X(frame_code,             32,  32,   0, 30, 33)     \
    X(frame_instruction,      96,  56,  56, 31, 34)     \
    X(frame_owner,             0,  69,  70, 33, 36)     \
    X(frame_entry_flag,        0,  68,   0,  0,  0)     \
    X(frame_depth,            80,   0,   0,  0,  0)     \
    X(frame_copy,              0,   0,   0,  0, 38)     \
    X(code_file,             104, 112, 112, 35, 40)     \
    X(code_name,             112, 128, 128, 37, 42)     \
    X(code_lines,            120, 136, 136, 38, 43)     \
    X(code_first_line,        40,  72,  68, 39, 44)     \
    X(code_first_traceable,    0, 168, 176,  0,  0)     \
    X(code_copies,             0,   0,   0,  0, 49)     \
    X(code_end,              176, 184, 192, 43, 48)     \
    X(object_type,             8,   8,   8, 45, 51)     \
    X(object_size,            16,  16,  16, 65, 75)     \
    X(type_name,              24,  24,  24, 47, 53)     \
    X(bytes_data,             32,  32,  32, 66, 76)     \
    X(string_state,           32,  32,  32, 68, 78)     \
    X(string_ascii_data,      48,  48,  40, 70, 80)     \
    X(string_wide_data,       72,  72,  56,  0,  0)
/* clang-format on */

enum cpython_type {
    TYPE_CODE,
    TYPE_STRING,
    TYPE_BYTES,
    TYPE_COUNT
};

/* How much of each structure is copied. A layout with a field beyond that is refused. */
enum {
    THREAD_BYTES = 320,
    FRAME_BYTES = 104,
    CODE_BYTES = 240,
    OBJECT_BYTES = 192,
    MAX_INTERPRETERS = 1024,
};

struct __attribute__((may_alias)) cpython {
    uintptr_t runtime;
    uintptr_t types[TYPE_COUNT];
    uint32_t minor;
    uint32_t string_kind_shift; /* in the state: 3 bits of kind, then `compact`, then `ascii` */
#define X(name, ...) uint32_t name;
    CPYTHON_OFFSETS(X)
#undef X
};

static inline const struct cpython *cpython_of(const struct interpreter *interpreter)
{
    _Static_assert(sizeof(struct cpython) <= sizeof interpreter->state, "the layout must fit");
    return (const struct cpython *)interpreter->state;
}

static inline uintptr_t word_at(const uint8_t *copy, size_t offset)
{
    uintptr_t word;
    memcpy(&word, copy + offset, sizeof word);
    return word;
}

static inline int32_t int_at(const uint8_t *copy, size_t offset)
{
    int32_t value;
    memcpy(&value, copy + offset, sizeof value);
    return value;
}

static inline struct iovec piece_at(uintptr_t address, size_t bytes)
{
    return (struct iovec){(void *)address, bytes};
}

static inline bool read_bytes(const struct process_reader *reader, void *to, uintptr_t address,
                              size_t bytes)
{
    struct iovec piece = piece_at(address, bytes);
    return reader->gather(reader, to, &piece, 1) == bytes;
}

static inline bool read_word(const struct process_reader *reader, uintptr_t *to, uintptr_t address)
{
    return read_bytes(reader, to, address, sizeof *to);
}

static inline bool read_pair(const struct process_reader *reader, uintptr_t to[2], uintptr_t first,
                             uintptr_t second)
{
    struct iovec pieces[] = {piece_at(first, sizeof *to), piece_at(second, sizeof *to)};
    return reader->gather(reader, to, pieces, 2) == 2 * sizeof *to;
}
