#include "lib/runtime/optional.h"

#include "lib/core/recorder.h"

#include <string.h>
#include <tacho/functions.h>
#include <tacho/notes.h>

#define DECLARE(name) extern void own_##name(void) __asm__(#name);
TACHO_FUNCTIONS_(DECLARE)

#define ENTRY(name) {#name, own_##name},
static const struct {
    const char *name;
    void *address;
} functions[] = {TACHO_FUNCTIONS_(ENTRY)};

/* False until this copy knows that it is the one that records. */
static _Atomic bool is_welcoming;

/* A function of a later version stays unconnected, and goes on returning zero. */
static void *function_find(const char *name)
{
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        if (strcmp(functions[i].name, name) == 0)
            return functions[i].address;
    return NULL;
}

/* A module stays with the first copy of the library that connected it, whose handles it may hold.
 */
static void note_connect(uint32_t type, void *target, const char *name, void *state)
{
    bool *is_foreign = state;
    if (type == TACHO_NOTE_FUNCTION_ && !*is_foreign) {
        void *address = function_find(name);
        void *before = NULL;
        *is_foreign = !atomic_compare_exchange_strong((void *_Atomic *)target, &before, address) &&
                      before != address;
    } else if (type == TACHO_NOTE_GATE_ && !*is_foreign) {
        /* Pairs with the acquire in the TACHO_OPEN_ of tacho/optional.h. */
        atomic_store_explicit((const uint32_t *_Atomic *)target, recorder_gate(),
                              memory_order_release);
    }
}

static int module_connect(struct tacho_module_ *module, size_t size, void *state)
{
    (void)size;
    (void)state;
    tacho_notes_visit_(module, note_connect, &(bool){false});
    return 0;
}

__attribute__((used)) static void modules_connect(void)
{
    if (atomic_load(&is_welcoming))
        tacho_modules_visit_(module_connect, NULL);
}

/* clang-format off */
__asm__(".pushsection .note.tacho, \"a\", %note\n"
        TACHO_NOTE_(TACHO_NOTE_RECORDER_, "modules_connect", "")
        ".popsection");
/* clang-format on */

void optional_modules_welcome(void)
{
    atomic_store(&is_welcoming, true);
    modules_connect();
}
