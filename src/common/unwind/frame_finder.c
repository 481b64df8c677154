/* A function's locals are full of return addresses that earlier calls left behind, so looking like
 * one is not enough. A frame record counts if it is just where the prologue puts it and a call
 * precedes its return address. Further up, past what alloca() or arguments have taken, it counts
 * only if that call is of this very function.
 */
#include "common/unwind/frame_finder.h"

#include "common/unwind/image_copy.h"
#include "common/unwind/lookup.h"
#include "common/unwind/prologue.h"

#include <dlfcn.h>
#include <sys/param.h>

enum {
    PROLOGUE_MAX_BYTES = 256,
    SEARCH_MAX_BYTES = 64 << 10,
    FRAME_ALIGNMENT = 16,
};

static bool shape_measure(struct frame_shape *shape, uintptr_t pc, struct image_copy *images)
{
    struct elf_image image;
    struct eh_function function;
    if (lookup_find(&(struct lookup){.images = images}, pc).rule.kind != RULE_FROM_FP ||
        !image_copy_find(images, pc, &image) || !image_function(&image, pc, &function))
        return false;
    uint8_t code[PROLOGUE_MAX_BYTES];
    size_t size_bytes = kernel_copy(code, function.start, MIN(sizeof code, pc - function.start));
    shape->pc_offset = (uint32_t)(pc - function.start);
    shape->fixed_bytes = prologue_frame_bytes(code, size_bytes);
    return true;
}

/* Gives the return address of the frame record at `fp`, and the code before it. */
static bool record_read(struct memory *memory, uintptr_t fp, uintptr_t *address, uint64_t *before)
{
    struct dl_find_object found;
    if (!memory_read(memory, fp + sizeof fp, address))
        return false;
    *address = arch_code_address(*address);
    *before = 0;
    if (_dl_find_object((void *)*address, &found) == 0)
        kernel_copy(before, *address - sizeof *before, sizeof *before);
    return true;
}

uintptr_t frame_finder_find(struct frame_finder *finder, frame_t frame,
                            const struct registers *registers, struct memory *memory)
{
    struct frame_shape *shape = &finder->shapes[frame % FRAME_FINDER_SHAPES];
    if (shape->frame != frame && !shape_measure(shape, registers->pc, memory->images))
        return 0;
    shape->frame = frame;

    uintptr_t function = registers->pc - shape->pc_offset;
    uintptr_t expected = registers->sp + shape->fixed_bytes;
    for (uintptr_t fp = roundup(expected, FRAME_ALIGNMENT); fp - expected < SEARCH_MAX_BYTES;
         fp += FRAME_ALIGNMENT) {
        uintptr_t address;
        uint64_t before;
        if (!record_read(memory, fp, &address, &before))
            break;
        if (fp == expected ? arch_is_call(before) || lookup_is_fiber_exit(address)
                           : arch_call_target(before, address) == function)
            return fp;
    }
    return 0;
}
