#include "common/format/fault.h"

#include "common/format/chunk.h"
#include "common/format/encode.h"
#include "common/region/view.h"

static struct cursor text_of(const char *text, size_t capacity)
{
    return cursor_make(text, strnlen(text, capacity));
}

static void fault_put(const struct fault *shared, struct buffer *section)
{
    uint64_t sequence = atomic_load(&shared->sequence);
    /* Pairs with the store that ends FAULT_WRITING. */
    uint32_t state = atomic_load(&shared->state);
    if (state <= FAULT_WRITING)
        return;
    struct fault fault;
    memcpy(&fault, shared, sizeof fault);
    if (!view_is_unchanged(&shared->sequence, sequence) ||
        fault.register_count > FAULT_REGISTER_COUNT ||
        fault.frame_count > FAULT_INNER_FRAMES + FAULT_OUTER_FRAMES)
        return;

    uint8_t registers[FAULT_REGISTER_COUNT * UINT_MAX_BYTES];
    uint8_t *registers_end = registers;
    for (uint32_t i = 0; i < fault.register_count; i++)
        registers_end = encode_uint(registers_end, fault.registers[i]);
    uint8_t stack[2 * UINT_MAX_BYTES + (FAULT_INNER_FRAMES + FAULT_OUTER_FRAMES) * FRAME_MAX_BYTES];
    uint8_t *stack_end = encode_stack(stack, fault.frames, 0, fault.frame_count,
                                      fault.stack_end % (1 << STACK_END_BITS));
    struct fault_entry entry = {
        .state = state,
        .facts = fault.facts,
        .registers = cursor_make(registers, (size_t)(registers_end - registers)),
        .stack = cursor_make(stack, (size_t)(stack_end - stack)),
        .message = text_of(fault.message, sizeof fault.message),
        .exception = text_of(fault.exception, sizeof fault.exception),
    };
    fault_entry_put(section, &entry);
}

void state_dump_faults(const struct region_view *view, struct buffer *chunk)
{
    size_t position = chunk_section_begin(chunk);
    uint32_t offset = atomic_load(&view->header->newest_fault);
    for (int i = 0; i < FAULT_CAPACITY; i++) {
        const struct fault *fault = view_at(view, &view->pool, offset, sizeof *fault);
        if (!fault)
            break;
        fault_put(fault, chunk);
        offset = view_read_once(&fault->older);
    }
    chunk_section_end(chunk, position, SECTION_FAULTS);
}
