/* The steps of a walk: find the thread's states, follow their frames, then name those. All of them
 * are safe in a signal handler, and take any word that they read for possible garbage. */
#pragma once

#include "common/interpreter/cpython/layout.h"

enum {
    MAX_STATES = 4, /* interpreters that one thread is inside at once */
    MAX_FRAMES = 512,
    BATCH_FRAMES = 16,
    NAME_BYTES = 512,
    FILE_BYTES = 1024,
    BLOCK_BYTES = 4096, /* divides every page size, so a block is readable as a whole or not */
    CACHED_BLOCKS = 3,
};

/* What is needed of a PyThreadState. */
struct thread_state {
    uintptr_t frame;  /* the innermost, where the state holds it itself */
    uintptr_t cframe; /* that of the innermost eval loop, up to 3.12 */
    uintptr_t root_cframe;
    uintptr_t unused_start; /* the part of the data stack that holds only popped frames */
    uintptr_t unused_end;
};

struct raw_frame {
    uintptr_t code;
    uintptr_t instruction; /* an address; in 3.10 an index */
    uintptr_t sp;
};

/* The start of a string or bytes object, which is often all of it. */
struct object {
    uintptr_t address;
    const uint8_t *copy;
    size_t copied_bytes;
};

struct block_cache {
    uintptr_t addresses[CACHED_BLOCKS];
    uint64_t last_used[CACHED_BLOCKS];
    uint64_t uses;
    uint8_t blocks[CACHED_BLOCKS][BLOCK_BYTES];
};

struct batch {
    uint8_t codes[BATCH_FRAMES * CODE_BYTES];
    uint8_t objects[3 * BATCH_FRAMES * OBJECT_BYTES];
    struct iovec pieces[3 * BATCH_FRAMES];
    size_t piece_count;
    struct object code_of[BATCH_FRAMES];
    struct object parts_of[BATCH_FRAMES][3];
};

/* Lives in the walk's scratch. */
struct walker {
    const struct cpython *python;
    const struct process_reader *reader;
    uintptr_t types[TYPE_COUNT];
    struct thread_state states[MAX_STATES];
    size_t state_count;
    struct raw_frame frames[MAX_FRAMES];
    size_t frame_count;
    /* The frame's copy of the bytecode in a free-threaded build. */
    uint16_t copies[MAX_FRAMES];
    union {
        uint8_t thread[THREAD_BYTES];
        struct block_cache cache;
        struct batch batch;
    };
    uint8_t rest[1024]; /* of an object that is longer than its first copy */
    char name[NAME_BYTES];
    char file[FILE_BYTES];
};

/* Reads the contents of an object byte by byte. */
struct object_stream {
    struct walker *walker;
    const uint8_t *at;
    const uint8_t *end;
    uintptr_t next; /* the address of what is not copied yet */
    size_t left_bytes;
    bool failed; /* a byte was asked for that is unreadable or beyond the end */
};

/* Fills `states` with those in which the thread runs code. False if some may be missing. */
bool cpython_states_find(struct walker *walker, struct interpreter_thread *thread);

/* Appends the state's frames to `frames`. */
enum stack_end cpython_frames_follow(struct walker *walker, const struct thread_state *state);

bool cpython_object_is(struct walker *walker, const struct object *object, enum cpython_type type);
struct object_stream cpython_stream_open(struct walker *walker, const struct object *object,
                                         size_t offset, size_t bytes);
bool cpython_stream_refill(struct object_stream *stream);

static inline uint8_t stream_byte(struct object_stream *stream)
{
    return stream->at < stream->end || cpython_stream_refill(stream) ? *stream->at++ : 0;
}

/* As UTF-8. One that does not fit is cut, and ends in "...". */
bool cpython_string_read(struct walker *walker, const struct object *string, char *to, size_t size);

/* The line of the instruction with that index, or 0. */
uint32_t cpython_line_find(struct walker *walker, const struct object *table, int32_t first_line,
                           int64_t index);
