/* Nothing tells Tacho when a buffer is destroyed, so the one that was filled longest ago makes
 * room. Nobody waits: a writer passes over a cell that is in use.
 */
#include "lib/api/uprofiler_buffers.h"

#include "lib/core/sparse.h"

enum {
    CELL_COUNT = 256,
    USERS_BITS = 16,
    USERS_MASK = (1 << USERS_BITS) - 1,
    BEING_WRITTEN = USERS_MASK,
};

struct foreign_buffer {
    /* The number of its last fill, above the count of its readers or BEING_WRITTEN. An exchange
     * therefore fails if the cell has been filled since it was looked at. */
    _Atomic uint64_t state;
    const void *_Atomic address; /* NULL if the cell is free */
    tacho_stack *stack;          /* made on first use, and kept for good */
};

static struct foreign_buffer cells[CELL_COUNT] SPARSE;
static _Atomic uint64_t fill_count;

static struct foreign_buffer *cell_find(const void *buffer)
{
    for (struct foreign_buffer *cell = cells; cell < cells + CELL_COUNT; cell++)
        if (atomic_load(&cell->address) == buffer)
            return cell;
    return NULL;
}

void foreign_buffer_forget(const void *buffer)
{
    struct foreign_buffer *cell = cell_find(buffer);
    if (cell != NULL)
        atomic_compare_exchange_strong(&cell->address, &buffer, NULL);
}

/* The first that is free, or else the oldest, and its state. NULL if all are in use. */
static struct foreign_buffer *cell_choose(uint64_t *chosen_state)
{
    struct foreign_buffer *chosen = NULL;
    for (struct foreign_buffer *cell = cells; cell < cells + CELL_COUNT; cell++) {
        uint64_t state = atomic_load(&cell->state);
        bool is_free = atomic_load(&cell->address) == NULL;
        if (state & USERS_MASK || !(is_free || chosen == NULL || state < *chosen_state))
            continue;
        chosen = cell;
        *chosen_state = state;
        if (is_free)
            break;
    }
    return chosen;
}

static struct foreign_buffer *cell_claim(void)
{
    uint64_t state = 0;
    struct foreign_buffer *cell;
    do
        cell = cell_choose(&state);
    while (cell != NULL && !atomic_compare_exchange_strong(&cell->state, &state, BEING_WRITTEN));
    return cell;
}

bool foreign_buffer_fill(const void *buffer, const struct live_thread *thread,
                         struct stack_workspace *workspace)
{
    struct foreign_buffer *cell = cell_claim();
    if (cell == NULL)
        return false;
    if (cell->stack == NULL)
        cell->stack = tacho_stack_capture(TACHO_STACK_NONE);
    bool is_kept = cell->stack != NULL && saved_stack_replace(cell->stack, thread, workspace);
    atomic_store(&cell->address, is_kept ? buffer : NULL);
    /* Pairs with the exchange in foreign_buffer_open(). */
    atomic_store(&cell->state, ++fill_count << USERS_BITS);
    return is_kept;
}

struct foreign_buffer *foreign_buffer_open(const void *buffer)
{
    struct foreign_buffer *cell = cell_find(buffer);
    if (cell == NULL)
        return NULL;
    uint64_t state = atomic_load(&cell->state);
    while ((state & USERS_MASK) < BEING_WRITTEN - 1 && atomic_load(&cell->address) == buffer)
        if (atomic_compare_exchange_weak(&cell->state, &state, state + 1))
            return cell;
    return NULL;
}

const tacho_stack *foreign_buffer_stack(const struct foreign_buffer *kept)
{
    return kept->stack;
}

void foreign_buffer_close(struct foreign_buffer *kept)
{
    /* Pairs with the exchange in cell_claim(). */
    atomic_fetch_sub(&kept->state, 1);
}
