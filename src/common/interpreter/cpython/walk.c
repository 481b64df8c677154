/* Walks a thread's Python stack, and names its frames a batch at a time: one read for their code
 * objects, and one for the names, files and line tables of those.
 *
 * Nothing is remembered by address between walks, since code objects are freed and their addresses
 * reused. Within a walk each frame keeps its own alive. */
#include "common/interpreter/cpython/walk.h"

#include "common/interpreter/cpython/cpython.h"

#include <sys/param.h>

_Static_assert(sizeof(struct walker) <= INTERPRETER_SCRATCH_BYTES, "the walker must fit");

enum {
    PART_NAME,
    PART_FILE,
    PART_LINES,
    PART_COUNT
};

/* Plans to copy an object into `buffer`, unless that is planned already. */
static struct object batch_add(struct batch *batch, const uint8_t *buffer, uintptr_t address,
                               size_t bytes)
{
    size_t i = 0;
    for (; i < batch->piece_count && (uintptr_t)batch->pieces[i].iov_base != address; i++)
        buffer += batch->pieces[i].iov_len;
    if (i == batch->piece_count)
        batch->pieces[batch->piece_count++] = piece_at(address, bytes);
    return (struct object){address, buffer, batch->pieces[i].iov_len};
}

/* Returns the end of what was copied. */
static const uint8_t *batch_read(struct walker *walker, uint8_t *buffer)
{
    struct batch *batch = &walker->batch;
    size_t count = batch->piece_count;
    batch->piece_count = 0;
    return buffer +
           (count ? walker->reader->gather(walker->reader, buffer, batch->pieces, count) : 0);
}

static bool was_copied(const struct object *object, const uint8_t *end)
{
    return object->copy + object->copied_bytes <= end;
}

/* An object's size is not known yet, so only its header may reach into the next block. */
static size_t first_copy_bytes(uintptr_t address, size_t header_bytes)
{
    return MAX(header_bytes, MIN(OBJECT_BYTES, BLOCK_BYTES - address % BLOCK_BYTES));
}

/* Returns how many of the frames have all their objects copied. */
static size_t batch_load(struct walker *walker, const struct raw_frame *frames, size_t count)
{
    const struct cpython *python = walker->python;
    const uint32_t fields[PART_COUNT] = {python->code_name, python->code_file, python->code_lines};
    struct batch *batch = &walker->batch;
    batch->piece_count = 0;
    for (size_t i = 0; i < count; i++)
        batch->code_of[i] = batch_add(batch, batch->codes, frames[i].code, python->code_end);
    const uint8_t *end = batch_read(walker, batch->codes);

    size_t valid = 0;
    for (; valid < count; valid++) {
        const struct object *code = &batch->code_of[valid];
        if (!was_copied(code, end) || !cpython_object_is(walker, code, TYPE_CODE))
            break;
        for (size_t part = 0; part < PART_COUNT; part++) {
            uintptr_t address = word_at(code->copy, fields[part]);
            size_t header = part == PART_LINES ? python->bytes_data : python->string_state + 8;
            batch->parts_of[valid][part] =
                batch_add(batch, batch->objects, address, first_copy_bytes(address, header));
        }
    }
    end = batch_read(walker, batch->objects);
    for (size_t i = 0; i < valid; i++)
        for (size_t part = 0; part < PART_COUNT; part++)
            if (!was_copied(&batch->parts_of[i][part], end))
                return i;
    return valid;
}

/* The index of the frame's instruction, -1 before the first. False if it is not in this code. */
static bool instruction_find(struct walker *walker, size_t frame, const struct object *code,
                             int64_t *index)
{
    const struct cpython *python = walker->python;
    uintptr_t instruction = walker->frames[frame].instruction;
    if (python->minor == 10) {
        *index = (int32_t)instruction;
        return *index >= -1;
    }
    uintptr_t start = code->address + python->code_end;
    /* The copies are an array after its length. */
    size_t copy = walker->copies[frame];
    if (copy && !read_word(walker->reader, &start,
                           word_at(code->copy, python->code_copies) + (1 + copy) * sizeof start))
        return false;
    *index = (int64_t)(instruction - start) / 2;
    return *index >= -1 && *index <= (int64_t)word_at(code->copy, python->object_size);
}

/* Python's own tracebacks leave out a frame that has not reached its first line. A shim never does.
 */
static bool has_started(const struct cpython *python, const struct object *code, int64_t index)
{
    return !python->code_first_traceable ||
           index >= int_at(code->copy, python->code_first_traceable);
}

static enum stack_end frame_visit(struct walker *walker, struct interpreter_walk *walk, size_t at,
                                  uintptr_t *file_in_buffer)
{
    const struct object *code = &walker->batch.code_of[at % BATCH_FRAMES];
    const struct object *parts = walker->batch.parts_of[at % BATCH_FRAMES];
    int32_t first_line = int_at(code->copy, walker->python->code_first_line);
    int64_t index;
    if (first_line < 0 || !instruction_find(walker, at, code, &index))
        return STACK_UNREADABLE;
    if (!has_started(walker->python, code, index))
        return STACK_COMPLETE;
    if (!cpython_string_read(walker, &parts[PART_NAME], walker->name, NAME_BYTES) ||
        (parts[PART_FILE].address != *file_in_buffer &&
         !cpython_string_read(walker, &parts[PART_FILE], walker->file, FILE_BYTES)))
        return STACK_UNREADABLE;
    *file_in_buffer = parts[PART_FILE].address;
    struct interpreted_frame frame = {
        .sp = walker->frames[at].sp,
        .name = walker->name,
        .file = walker->file,
        .first_line = (uint32_t)first_line,
        .line = cpython_line_find(walker, &parts[PART_LINES], first_line, index),
    };
    return walk->visit(walk, &frame) ? STACK_COMPLETE : STACK_TOO_DEEP;
}

static enum stack_end frames_visit(struct walker *walker, struct interpreter_walk *walk)
{
    uintptr_t file_in_buffer = 0;
    for (size_t first = 0; first < walker->frame_count; first += BATCH_FRAMES) {
        size_t count = MIN(BATCH_FRAMES, walker->frame_count - first);
        size_t loaded = batch_load(walker, &walker->frames[first], count);
        for (size_t i = 0; i < loaded; i++) {
            enum stack_end end = frame_visit(walker, walk, first + i, &file_in_buffer);
            if (end != STACK_COMPLETE)
                return end;
        }
        if (loaded < count)
            return STACK_UNREADABLE;
    }
    return STACK_COMPLETE;
}

/* Interpreters that call each other on one thread are in the order of their loops on its stack. */
static void frames_sort(struct walker *walker)
{
    for (size_t i = 1; i < walker->frame_count; i++) {
        struct raw_frame frame = walker->frames[i];
        uint16_t copy = walker->copies[i];
        size_t at = i;
        for (; at > 0 && walker->frames[at - 1].sp > frame.sp; at--) {
            walker->frames[at] = walker->frames[at - 1];
            walker->copies[at] = walker->copies[at - 1];
        }
        walker->frames[at] = frame;
        walker->copies[at] = copy;
    }
}

enum stack_end cpython_walk(const struct interpreter *interpreter, struct interpreter_walk *walk)
{
    struct walker *walker = walk->scratch;
    walker->python = cpython_of(interpreter);
    walker->reader = walk->reader;
    walker->frame_count = 0;
    memcpy(walker->types, walker->python->types, sizeof walker->types);
    if (!cpython_states_find(walker, walk->thread))
        return STACK_UNREADABLE;

    enum stack_end end = STACK_COMPLETE;
    for (size_t i = 0; i < walker->state_count && end == STACK_COMPLETE; i++)
        end = cpython_frames_follow(walker, &walker->states[i]);
    if (walker->state_count > 1)
        frames_sort(walker);
    enum stack_end visited = frames_visit(walker, walk);
    return visited == STACK_COMPLETE ? end : visited;
}
