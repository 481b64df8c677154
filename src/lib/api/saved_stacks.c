#include "lib/api/saved_stacks.h"

#include "lib/core/arena.h"
#include "lib/core/catalogue.h"

struct tacho_stack {
    uint64_t arena_link;
    _Atomic uintptr_t seal;
    uint64_t region_id;
    struct encoded_stack encoded;
};

_Static_assert(sizeof(struct tacho_stack) <= ARENA_MIN_PIECE_BYTES, "a handle is one piece");
_Static_assert(sizeof((struct stack_workspace *)0)->record <= ARENA_MAX_PIECE_BYTES, "any fits");

static uintptr_t seal_of(const tacho_stack *stack)
{
    return ~(uintptr_t)stack;
}

static void *piece_allocate(size_t size_bytes)
{
    _Static_assert(ARENA_BYTES == 64 << 20, "the notice states the limit");
    void *piece = arena_allocate(size_bytes);
    if (piece == NULL && recorder_gate_is_open(TACHO_GATE_MARKERS_) && thread_current() != NULL)
        catalogue_notice("Some markers lack their stack, because captured stacks filled 64 MiB; "
                         "free them with tacho_stack_free().");
    return piece;
}

bool saved_stack_is_valid(const tacho_stack *stack)
{
    return stack != NULL && arena_holds(stack) && atomic_load(&stack->seal) == seal_of(stack);
}

struct encoded_stack saved_stack_read(const tacho_stack *stack)
{
    if (!saved_stack_is_valid(stack))
        return (struct encoded_stack){0};
    struct encoded_stack encoded = stack->encoded;
    /* A forked child has the parent's catalogue but not its threads. */
    if (stack->region_id != recorder.region->identity.region_id)
        encoded.thread_id = 0;
    return encoded;
}

static void saved_stack_clear(tacho_stack *stack)
{
    if (stack->encoded.size_bytes != 0)
        arena_free(stack->encoded.bytes, stack->encoded.size_bytes);
    stack->encoded = (struct encoded_stack){0};
}

static bool saved_stack_fill(tacho_stack *stack, const uint8_t *bytes, size_t size_bytes,
                             uint64_t thread_id)
{
    uint8_t *copy = piece_allocate(size_bytes);
    if (copy == NULL)
        return false;
    memcpy(copy, bytes, size_bytes);
    stack->region_id = recorder.region->identity.region_id;
    stack->encoded = (struct encoded_stack){copy, size_bytes, thread_id, recorder_now()};
    return true;
}

bool saved_stack_replace(tacho_stack *stack, const struct live_thread *thread,
                         struct stack_workspace *workspace)
{
    saved_stack_clear(stack);
    struct encoded_stack encoded = stack_encode(workspace);
    return saved_stack_fill(stack, encoded.bytes, encoded.size_bytes, mount_id(thread));
}

static tacho_stack *saved_stack_create(void)
{
    tacho_stack *stack = piece_allocate(sizeof *stack);
    if (stack != NULL) {
        stack->region_id = 0;
        stack->encoded = (struct encoded_stack){0};
        atomic_store(&stack->seal, seal_of(stack));
    }
    return stack;
}

tacho_stack *saved_stack_copy(const uint8_t *bytes, size_t size_bytes)
{
    tacho_stack *stack = size_bytes != 0 ? saved_stack_create() : NULL;
    if (stack != NULL)
        saved_stack_fill(stack, bytes, size_bytes, 0);
    return stack;
}

tacho_stack *tacho_stack_capture(tacho_stack_mode mode)
{
    if (mode == TACHO_STACK_NONE)
        return saved_stack_create();
    struct live_thread *thread =
        recorder_gate_is_open(TACHO_GATE_MARKERS_) ? thread_current() : NULL;
    struct stack_workspace *workspace =
        thread != NULL ? stack_capture_here(thread, mode, (uintptr_t)__builtin_dwarf_cfa()) : NULL;
    if (workspace == NULL)
        return NULL;

    tacho_stack *stack = saved_stack_create();
    if (stack != NULL && !saved_stack_replace(stack, thread, workspace)) {
        tacho_stack_free(stack);
        stack = NULL;
    }
    workspace_return(workspace);
    return stack;
}

void tacho_stack_free(tacho_stack *stack)
{
    if (!saved_stack_is_valid(stack) || atomic_exchange(&stack->seal, 0) == 0)
        return;
    saved_stack_clear(stack);
    arena_free(stack, sizeof *stack);
}
