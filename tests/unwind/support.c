/* See support.h. */
#include "support.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MODULES_MAX = 32
};

static struct unwind_frame frames[STACK_MAX_FRAMES];
static struct module_identity identities[MODULES_MAX];
static char paths[MODULES_MAX][512];
static uint32_t module_count;

_Thread_local struct unwind_bounds bounds;
struct unwind_trace trace = {.frames = frames, .capacity = STACK_MAX_FRAMES};

static uint32_t module_remember(const struct module_identity *identity)
{
    if (module_count + 1 == MODULES_MAX)
        return FRAME_MODULE_NONE;
    uint32_t id = ++module_count;
    identities[id] = *identity;
    identities[id].path = strncpy(paths[id], identity->path, sizeof paths[id] - 1);
    return id;
}

int unwinder_start(void **state)
{
    (void)state;
    unwind_init(module_remember);
    return 0;
}

const struct module_identity *identity_of(frame_t frame)
{
    return &identities[frame_module(frame)];
}

bool frame_is_at(frame_t frame, uintptr_t pc)
{
    struct dl_find_object found;
    if (_dl_find_object((void *)pc, &found) != 0)
        return frame == frame_make(FRAME_MODULE_NONE, pc);
    const char *name = found.dlfo_link_map->l_name;
    return frame_module(frame) != FRAME_MODULE_NONE &&
           frame_address(frame) == pc - found.dlfo_link_map->l_addr &&
           (name[0] != '/' || strcmp(name, identity_of(frame)->path) == 0);
}

void handler_install(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    assert_int_equal(sigaction(number, &action, NULL), 0);
}

char *guarded_map(size_t size_bytes)
{
    size_t page_bytes = (size_t)getpagesize();
    char *start =
        mmap(NULL, size_bytes + 2 * page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(start + page_bytes, size_bytes, PROT_READ | PROT_WRITE), 0);
    return start + page_bytes;
}
