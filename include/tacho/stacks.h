/* Stacks that are captured now and given to markers later. Include <tacho.h> instead.
 *
 * All of this is safe on any thread and in signal handlers.
 */
#ifndef TACHO_STACKS_H
#define TACHO_STACKS_H

#include <tacho/macros.h>

typedef enum tacho_stack_mode {
    TACHO_STACK_NONE,
    TACHO_STACK_FULL,  /* functions, with the open zones among them */
    TACHO_STACK_LABELS /* only the open zones, which needs no walk */
} tacho_stack_mode;

typedef struct tacho_stack tacho_stack;

#ifndef TACHO_DISABLE

/* Captures the caller's stack. Returns NULL while markers are not recorded, and when captured
 * stacks fill 64 MiB; whatever takes a stack takes NULL for none. TACHO_STACK_NONE gives an empty
 * stack at any time. */
TACHO_API tacho_stack *tacho_stack_capture(tacho_stack_mode mode);

TACHO_API void tacho_stack_free(tacho_stack *stack);

#else

TACHO_INLINE_ tacho_stack *tacho_stack_capture(tacho_stack_mode mode)
{
    (void)mode;
    return TACHO_NULL_;
}

TACHO_INLINE_ void tacho_stack_free(tacho_stack *stack)
{
    (void)stack;
}

#endif
#endif
