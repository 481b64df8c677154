/* Walks run on a stack of Tacho's own, so that handlers and wrappers need no more of the program's
 * than for a native walk. Signals are blocked there, so no jump can leave a walk half done. */
#include "lib/core/interpreted.h"

#include "common/interpreter/weave.h"
#include "lib/core/arena.h"
#include "lib/core/catalogue.h"
#include "lib/core/own_stack.h"
#include "lib/core/registry.h"
#include "lib/core/sandbox.h"
#include "lib/core/thread.h"
#include "lib/core/unwind/module_ids.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>

enum {
    SPACE_COUNT = 40 /* one for each workspace, the service thread and a few faults */
};

struct walk_space {
    _Alignas(64) _Atomic bool is_borrowed;
    uint64_t scratch[INTERPRETER_SCRATCH_BYTES / sizeof(uint64_t)];
    struct unwind_frame frames[STACK_MAX_FRAMES];
};

struct adoption {
    struct interpreter interpreter;
    uintptr_t address; /* in its module */
    struct dl_find_object module;
    _Atomic uint32_t id; /* of its CATALOGUE_INTERPRETER, or 0 until the first walk */
};

const struct interpreter *_Atomic interpreted_adopted;

/* Mapped with the first interpreter. A forked child finds them all free. */
static struct walk_space *_Atomic spaces;

static long kernel_gather(long tid, void *to, const struct iovec *pieces, size_t count)
{
    struct iovec local = {to, 0};
    for (size_t i = 0; i < count; i++)
        local.iov_len += pieces[i].iov_len;
    return sandbox_syscall(SYS_process_vm_readv,
                           (long[6]){tid, (long)&local, 1, (long)pieces, (long)count});
}

/* The process's id would not do once its first thread has ended. */
static long own_tid(void)
{
    return sandbox_syscall(SYS_gettid, (long[6]){0});
}

static size_t plain_gather(const struct process_reader *reader, void *to,
                           const struct iovec *pieces, size_t count)
{
    (void)reader;
    long result = kernel_gather(own_tid(), to, pieces, count);
    return (size_t)MAX(result, 0);
}

const struct process_reader interpreted_reader = {plain_gather};

/* For a run of reads by one thread. */
struct session_reader {
    struct process_reader reader;
    size_t (*copy)(void *to, uintptr_t from, size_t size_bytes);
    long tid; /* 0 until the first read */
    bool was_refused;
};

static size_t session_gather(const struct process_reader *reader, void *to,
                             const struct iovec *pieces, size_t count)
{
    struct session_reader *session = (struct session_reader *)reader;
    if (session->copy == NULL) {
        session->tid = session->tid ?: own_tid();
        long result = kernel_gather(session->tid, to, pieces, count);
        session->was_refused |= result == -EPERM || result == -ENOSYS;
        return (size_t)MAX(result, 0);
    }
    size_t done_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        size_t copied = session->copy((char *)to + done_bytes, (uintptr_t)pieces[i].iov_base,
                                      pieces[i].iov_len);
        done_bytes += copied;
        if (copied < pieces[i].iov_len)
            break;
    }
    return done_bytes;
}

static void refusal_notice(void)
{
    catalogue_notice("Stacks lack the interpreter's frames, because a seccomp filter or the kernel "
                     "refuses process_vm_readv; allow that call.");
}

/* Another library can come to lie where an unloaded one was. */
static bool adoption_is_loaded(const struct adoption *adoption)
{
    struct dl_find_object now;
    return _dl_find_object((void *)adoption->address, &now) == 0 &&
           now.dlfo_map_start == adoption->module.dlfo_map_start &&
           now.dlfo_map_end == adoption->module.dlfo_map_end &&
           now.dlfo_eh_frame == adoption->module.dlfo_eh_frame;
}

static struct adoption *adoption_current(void)
{
    struct adoption *adoption = (struct adoption *)interpreted_current();
    return adoption != NULL && adoption_is_loaded(adoption) ? adoption : NULL;
}

static bool spaces_map(void)
{
    if (atomic_load(&spaces) == NULL)
        atomic_store(&spaces, recorder_map_private(SPACE_COUNT * sizeof(struct walk_space)));
    return atomic_load(&spaces) != NULL;
}

/* The copy is never freed, since a walk may still be using the one before. */
static void module_adopt(void *found)
{
    struct adoption *adoption = spaces_map() ? arena_allocate(sizeof *adoption) : NULL;
    if (adoption != NULL) {
        memcpy(adoption, found, sizeof *adoption);
        atomic_exchange(&interpreted_adopted, &adoption->interpreter);
    } else if (registry_is_current()) {
        catalogue_notice("Stacks lack the interpreter's frames, because there was no memory for "
                         "reading them.");
    }
}

void interpreted_consider(const struct module_exports *exports, uintptr_t address)
{
    if (adoption_current() != NULL)
        return;
    struct adoption found = {.address = address};
    struct session_reader session = {.reader = {session_gather}};
    char note[INTERPRETER_NOTE_BYTES];
    enum interpreter_match match =
        interpreter_find(&found.interpreter, exports, &session.reader, note);
    if (match == INTERPRETER_FOUND && _dl_find_object((void *)address, &found.module) == 0)
        own_stack_call(module_adopt, &found);
    else if (session.was_refused && registry_is_current())
        refusal_notice();
    else if (match == INTERPRETER_UNKNOWN && registry_is_current())
        catalogue_notice(note);
}

static uint32_t text_intern(enum catalogue_kind kind, void *entry, size_t entry_bytes,
                            const char *text)
{
    struct iovec parts[3] = {{entry, entry_bytes}};
    catalogue_text(&parts[1], text);
    return catalogue_intern(kind, parts, 3);
}

/* A module cannot be unloaded under the thread that runs it, but can be under an observer. */
__attribute__((noinline)) static uint32_t module_id_at(uintptr_t address, bool is_observer)
{
    struct elf_image image;
    if (!is_observer)
        return image_find(address, &image) ? module_ids_find(&image) : FRAME_MODULE_NONE;
    struct image_copy copy = {0};
    uint32_t id =
        image_copy_find(&copy, address, &image) ? module_ids_find(&image) : FRAME_MODULE_NONE;
    image_copy_free(&copy);
    return id;
}

static uint32_t adoption_id(struct adoption *adoption, bool is_observer)
{
    uint32_t id = atomic_load_explicit(&adoption->id, memory_order_relaxed);
    if (id != 0)
        return id;
    struct interpreter_entry entry = {.module = module_id_at(adoption->address, is_observer)};
    if (entry.module != FRAME_MODULE_NONE)
        id = text_intern(CATALOGUE_INTERPRETER, &entry, sizeof entry,
                         adoption->interpreter.methods->language);
    atomic_store_explicit(&adoption->id, id, memory_order_relaxed);
    return id;
}

static frame_t frame_intern(uint32_t interpreter, const struct interpreted_frame *frame)
{
    struct interpreted_file_entry file = {.interpreter = interpreter};
    struct interpreted_function_entry function = {.first_line = frame->first_line};
    if (file.interpreter == 0)
        return frame_interpreted(0, INTERPRETED_UNNAMED);
    function.file = text_intern(CATALOGUE_INTERPRETED_FILE, &file, sizeof file, frame->file);
    uint32_t id = function.file == 0 ? 0
                                     : text_intern(CATALOGUE_INTERPRETED_FUNCTION, &function,
                                                   sizeof function, frame->name);
    if (id != 0)
        return frame_interpreted(id, frame->line);
    catalogue_notice_no_room("Some interpreted functions lack their names");
    return frame_interpreted(0, INTERPRETED_UNNAMED);
}

static struct walk_space *space_borrow(void)
{
    struct walk_space *all = atomic_load(&spaces);
    for (struct walk_space *space = all; space < all + SPACE_COUNT; space++)
        /* Pairs with the release in space_return(). */
        if (!atomic_exchange_explicit(&space->is_borrowed, true, memory_order_acquire))
            return space;
    catalogue_notice("Some stacks lack the interpreter's frames, because too many threads were "
                     "capturing one at once.");
    return NULL;
}

static void space_return(struct walk_space *space)
{
    atomic_store_explicit(&space->is_borrowed, false, memory_order_release);
}

struct naming {
    struct interpreter_walk inner;
    struct interpreted_walk *outer;
    struct adoption *adoption;
    uintptr_t last_sp;
};

static bool frame_visit(struct interpreter_walk *inner, const struct interpreted_frame *frame)
{
    struct naming *naming = (struct naming *)inner;
    naming->last_sp = frame->sp;
    uint32_t interpreter = adoption_id(naming->adoption, naming->outer->is_other_thread);
    struct unwind_frame named = {.frame = frame_intern(interpreter, frame), .cfa = frame->sp};
    return naming->outer->add(naming->outer, named);
}

static struct interpreter_thread thread_describe(const struct interpreted_walk *walk, long tid)
{
    const struct live_thread *thread = walk->thread;
    return (struct interpreter_thread){
        .tid = walk->is_other_thread ? thread->tid : (pid_t)tid,
        .handle = walk->is_other_thread ? atomic_load(&thread->handle) : (uintptr_t)pthread_self(),
        .stack_low = walk->stack_low,
        .stack_high = walk->stack_high,
        .hint = thread != NULL ? atomic_load(&thread->interpreter_hint) : 0,
    };
}

static enum stack_end frames_walk(struct interpreted_walk *walk, struct adoption *adoption,
                                  struct walk_space *space)
{
    struct session_reader session = {{session_gather}, .copy = walk->copy, .tid = own_tid()};
    struct interpreter_thread thread = thread_describe(walk, session.tid);
    /* A gap with no frame before it goes outermost, so the native leaf keeps its self time. */
    struct naming naming = {
        {.reader = &session.reader, .thread = &thread, .scratch = space->scratch, frame_visit},
        .outer = walk,
        .adoption = adoption,
        .last_sp = UINTPTR_MAX,
    };
    enum stack_end end = interpreter_walk(&adoption->interpreter, &naming.inner);
    if (walk->thread != NULL)
        atomic_store_explicit(&walk->thread->interpreter_hint, thread.hint, memory_order_relaxed);
    if (session.was_refused)
        refusal_notice();
    else if (end == STACK_UNREADABLE)
        walk->add(walk, (struct unwind_frame){.frame = frame_interpreted(0, INTERPRETED_UNREADABLE),
                                              .cfa = naming.last_sp});
    return end;
}

struct plain_walk {
    struct interpreted_walk *walk;
    enum stack_end end;
};

static void walk_run(void *pointer)
{
    struct plain_walk *plain = pointer;
    struct adoption *adoption = adoption_current();
    struct walk_space *space = adoption != NULL ? space_borrow() : NULL;
    if (space == NULL)
        return;
    plain->end = frames_walk(plain->walk, adoption, space);
    space_return(space);
}

bool interpreted_walk(struct interpreted_walk *walk)
{
    struct plain_walk plain = {walk, STACK_COMPLETE};
    if (interpreted_current() != NULL)
        own_stack_call(walk_run, &plain);
    return plain.end != STACK_TOO_DEEP;
}

struct weaving {
    struct interpreted_walk walk;
    struct unwind_trace *native;
    struct unwind_trace interpreted;
};

static bool weaving_add(struct interpreted_walk *walk, struct unwind_frame frame)
{
    struct unwind_trace *trace = &((struct weaving *)walk)->interpreted;
    if (trace->count == trace->capacity)
        return false;
    trace->frames[trace->count++] = frame;
    return true;
}

static void weaving_run(void *pointer)
{
    struct weaving *weaving = pointer;
    struct adoption *adoption = adoption_current();
    struct walk_space *space = adoption != NULL ? space_borrow() : NULL;
    if (space == NULL)
        return;
    weaving->interpreted.frames = space->frames;
    weaving->interpreted.capacity = MIN(weaving->native->capacity, STACK_MAX_FRAMES);
    weaving->interpreted.end = frames_walk(&weaving->walk, adoption, space);
    trace_weave(weaving->native, &weaving->interpreted);
    space_return(space);
}

static void weaving_start(struct weaving *weaving)
{
    const struct unwind_trace *native = weaving->native;
    struct interpreted_walk *walk = &weaving->walk;
    walk->add = weaving_add;
    for (size_t i = native->count; i > 0 && walk->stack_high == 0; i--)
        if (native->frames[i - 1].cfa != UINTPTR_MAX)
            walk->stack_high = native->frames[i - 1].cfa;
    own_stack_call(weaving_run, weaving);
}

void interpreted_weave_own(struct unwind_trace *trace, struct live_thread *thread, uintptr_t sp)
{
    if (interpreted_current() == NULL)
        return;
    const struct unwind_bounds *bounds = &thread->bounds;
    bool is_on_own_stack = bounds->low != 0 && sp >= bounds->low && sp < bounds->high;
    weaving_start(&(struct weaving){
        {.thread = thread, .stack_low = sp, .stack_high = is_on_own_stack ? bounds->high : 0},
        .native = trace});
}

void interpreted_weave_blocked(struct unwind_trace *trace, const struct live_thread *thread,
                               uintptr_t sp, size_t (*copy)(void *, uintptr_t, size_t))
{
    if (interpreted_current() == NULL)
        return;
    weaving_start(&(struct weaving){{.thread = (struct live_thread *)thread,
                                     .is_other_thread = true,
                                     .stack_low = sp,
                                     .copy = copy},
                                    .native = trace});
}
