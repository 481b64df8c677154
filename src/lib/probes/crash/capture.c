/* Captures a fault's registers, stack and C++ exception. Runs in a signal handler. */
#include "lib/probes/crash/capture.h"

#include "common/format/fault.h"
#include "common/unwind/registers.h"
#include "lib/core/exports.h"
#include "lib/core/interpreted.h"
#include "lib/core/signal_stack.h"
#include "lib/core/stacks.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

/* Finds the C++ exception that made a thread abort. Safe in a signal handler.
 *
 * The C++ runtime is not asked: it may be linked statically and stripped, and its answer can
 * allocate. Instead the frames that led to std::terminate are searched for a pointer to a live
 * exception, which the Itanium ABI marks with a magic number.
 */

enum {
    SEARCH_WORDS = 192,
    MAX_REFERENCES = 1000,
    MAX_BASES = 8,
    PAGE_BYTES = 4096,
};

/* The last byte is 1 in what std::rethrow_exception throws, which points to the real exception. */
#define CLASS_GNU UINT64_C(0x474e5543432b2b00)  /* "GNUCC++" */
#define CLASS_LLVM UINT64_C(0x434c4e47432b2b00) /* "CLNGC++" */

/* What both runtimes put before the thrown object, in a 64-bit process. */
struct exception {
    uint64_t gnu_references;
    uint64_t llvm_references; /* or, if rethrown, the real exception's object */
    uintptr_t type;           /* likewise for GNU */
    uintptr_t handlers[4];
    int32_t catch_count; /* std::terminate counts as a handler */
    int32_t unused;
    uintptr_t search_state[4];
    uint64_t class; /* the unwinder's header starts here */
    uintptr_t unwinder_state[3];
};

static size_t memory_copy(void *to, uintptr_t address, size_t size_bytes)
{
    struct iovec local = {to, size_bytes};
    struct iovec remote = {(void *)address, size_bytes};
    ssize_t copied = process_vm_readv(gettid(), &local, 1, &remote, 1, 0);
    return (size_t)MAX(copied, 0);
}

static uintptr_t word_at(uintptr_t address)
{
    uintptr_t word = 0;
    memory_copy(&word, address, sizeof word);
    return word;
}

/* Copies a string from an address that may be bad, cut to fit. */
static void memory_copy_text(char *text, size_t capacity, uintptr_t address)
{
    text[memory_copy(text, address, capacity - 1)] = '\0';
}

static bool exception_read(struct exception *exception, uintptr_t address)
{
    return memory_copy(exception, address, sizeof *exception) == sizeof *exception &&
           ((exception->class | 1) == (CLASS_GNU | 1) ||
            (exception->class | 1) == (CLASS_LLVM | 1));
}

/* Returns the address of the thrown object, or 0. One that was freed has no references. */
static uintptr_t exception_check(uintptr_t address, uintptr_t *type)
{
    struct exception exception;
    if (!exception_read(&exception, address) || exception.catch_count == 0)
        return 0;
    bool is_gnu = exception.class >> 8 == CLASS_GNU >> 8;
    if (exception.class & 1) {
        address = (is_gnu ? exception.type : exception.llvm_references) - sizeof exception;
        if (!exception_read(&exception, address))
            return 0;
    }
    uint64_t references = is_gnu ? exception.gnu_references : exception.llvm_references;
    *type = exception.type;
    return references - 1 < MAX_REFERENCES ? address + sizeof exception : 0;
}

/* A type_info has its name in its second word and a sole base class in its third. Both standard
 * errors keep the text of what() behind their second word. */
static void what_capture(struct fault *fault, uintptr_t object, uintptr_t type)
{
    for (int i = 0; i < MAX_BASES && type != 0; i++, type = word_at(type + 2 * sizeof type)) {
        char name[24];
        memory_copy_text(name, sizeof name, word_at(type + sizeof type));
        if (strcmp(name, "St13runtime_error") == 0 || strcmp(name, "St11logic_error") == 0) {
            memory_copy_text(fault->message, sizeof fault->message,
                             word_at(object + sizeof object));
            return;
        }
    }
}

static bool pointer_follow(struct fault *fault, uintptr_t pointer)
{
    if (pointer < PAGE_BYTES || pointer % 16 != 0)
        return false;
    /* Code holds either the unwinder's header or the runtime's. */
    uintptr_t type;
    uintptr_t object = exception_check(pointer - offsetof(struct exception, class), &type)
                           ?: exception_check(pointer - offsetof(struct exception, type), &type)
                           ?: exception_check(pointer, &type);
    if (object == 0)
        return false;
    memory_copy_text(fault->exception, sizeof fault->exception, word_at(type + sizeof type));
    what_capture(fault, object, type);
    return true;
}

/* Sets the fault's `exception`, and for the standard errors its `message`, if there is one. */
static __attribute__((noinline)) void exception_capture(struct fault *fault,
                                                        const ucontext_t *context)
{
    for (uint32_t i = 0; i < fault->register_count; i++)
        if (pointer_follow(fault, fault->registers[i]))
            return;
    for (size_t i = 0; i < SEARCH_WORDS; i++)
        if (pointer_follow(fault, word_at(context_sp(context) + i * sizeof(uintptr_t))))
            return;
}

enum {
    WALK_STACK_BYTES = 2560,   /* what a walk needs below the caller */
    WALK_MAX_FRAMES = 1 << 22, /* as many as 64 MiB of stack can hold */
    CYCLE_MAX_FRAMES = FAULT_INNER_FRAMES / 4,
    ABORT_MAX_DEPTH = 6,
    OVERFLOW_SLACK_BYTES = 4096, /* a push or a probe reaches below the stack pointer */
};

/* Where glibc leaves, for a core file, what it printed before it aborted. */
static struct abort_message {
    unsigned size;
    char text[];
} *const *abort_message;

/* Hidden, so that only a static libc supplies it: the shared one's is not part of its ABI. */
extern __attribute__((weak, visibility("hidden"))) struct abort_message *const
    linked_abort_message __asm__("__abort_msg");

void capture_init(void)
{
    abort_message = &linked_abort_message ?: export_find_next(capture_init, "__abort_msg");
}

static bool has_room_to_walk(const ucontext_t *context)
{
    return signal_stack_left_bytes(context) >= WALK_STACK_BYTES;
}

/* The length of the cycle that the outer half of the frames repeats, or 0. */
static size_t cycle_find(const frame_t frames[FAULT_INNER_FRAMES])
{
    const frame_t *half = frames + FAULT_INNER_FRAMES / 2;
    for (size_t length = 1; length <= CYCLE_MAX_FRAMES; length++)
        if (memcmp(half, half - length, FAULT_INNER_FRAMES / 2 * sizeof *frames) == 0)
            return length;
    return 0;
}

/* What lies beyond the innermost frames: whole repeats of their cycle, and then the rest. */
struct outer_walk {
    struct capture_space *space;
    size_t cycle_frames;
    size_t cycle_matched; /* frames that have continued the cycle so far */
    size_t rest_count;    /* `space->outer` is a ring of the last of these */
};

static frame_t cycle_frame(const struct outer_walk *walk, size_t position)
{
    return walk->space->inner[FAULT_INNER_FRAMES - walk->cycle_frames + position];
}

static void rest_add(struct outer_walk *walk, frame_t frame)
{
    walk->space->outer[walk->rest_count++ % FAULT_OUTER_FRAMES] = frame;
}

/* The frames of a last repeat that is not whole belong to the rest. */
static void cycle_end(struct outer_walk *walk)
{
    size_t extra = walk->cycle_frames != 0 ? walk->cycle_matched % walk->cycle_frames : 0;
    for (size_t i = 0; i < extra; i++)
        rest_add(walk, cycle_frame(walk, i));
    walk->cycle_matched -= extra;
    walk->cycle_frames = 0;
}

static void outer_add(struct outer_walk *walk, frame_t frame)
{
    if (walk->cycle_frames != 0 &&
        frame == cycle_frame(walk, walk->cycle_matched % walk->cycle_frames)) {
        walk->cycle_matched++;
        return;
    }
    cycle_end(walk);
    rest_add(walk, frame);
}

/* Takes the stack's frames innermost first, so that one of any depth needs no more room. */
struct fault_walk {
    struct interpreted_walk interpreted;
    struct unwind_cursor cursor;
    struct unwind_trace native; /* the latest batch */
    size_t native_taken;
    size_t inner_count;
    bool has_outer;
    struct outer_walk outer;
};

static bool walk_has_room(const struct fault_walk *walk)
{
    return walk->outer.cycle_matched + walk->outer.rest_count < WALK_MAX_FRAMES;
}

static void walk_add(struct fault_walk *walk, frame_t frame)
{
    frame_t *inner = walk->outer.space->inner;
    if (walk->inner_count < FAULT_INNER_FRAMES) {
        inner[walk->inner_count++] = frame;
        return;
    }
    if (!walk->has_outer)
        walk->outer.cycle_frames = cycle_find(inner);
    walk->has_outer = true;
    outer_add(&walk->outer, frame);
}

/* Adds the native frames whose CFA is no higher than `sp`. */
static void native_frames_add(struct fault_walk *walk, uintptr_t sp)
{
    struct unwind_trace *batch = &walk->native;
    for (;;) {
        if (walk->native_taken == batch->count) {
            if (batch->end != STACK_TOO_DEEP || !walk_has_room(walk))
                return;
            unwind_continue(&walk->cursor, batch);
            walk->native_taken = 0;
        } else if (batch->frames[walk->native_taken].cfa <= sp) {
            walk_add(walk, batch->frames[walk->native_taken++].frame);
        } else {
            return;
        }
    }
}

static bool interpreted_frame_add(struct interpreted_walk *interpreted, struct unwind_frame frame)
{
    struct fault_walk *walk = (struct fault_walk *)interpreted;
    native_frames_add(walk, frame.cfa);
    walk_add(walk, frame.frame);
    return walk_has_room(walk);
}

static void outer_frames_keep(struct fault *fault, struct outer_walk *walk)
{
    cycle_end(walk);

    size_t kept = MIN(walk->rest_count, FAULT_OUTER_FRAMES);
    for (size_t i = 1; i <= kept; i++)
        fault->frames[fault->frame_count++] =
            walk->space->outer[(walk->rest_count - i) % FAULT_OUTER_FRAMES];
    fault->facts.gap_depth = kept;
    fault->facts.gap_frames = walk->cycle_matched + walk->rest_count - kept;
    fault->facts.gap_is_recursion = walk->cycle_matched > 0 && walk->rest_count == kept;
}

/* Applies stack_depth=. What is kept has no gap. */
static void stack_cut(struct fault *fault)
{
    uint32_t limit = stack_depth_limit();
    if (fault->frame_count <= limit)
        return;
    uint32_t kept = MIN(limit, FAULT_INNER_FRAMES);
    memmove(fault->frames, fault->frames + fault->frame_count - kept, kept * sizeof *fault->frames);
    fault->frame_count = kept;
    fault->stack_end = STACK_TOO_DEEP;
    fault->facts.gap_depth = fault->facts.gap_frames = fault->facts.gap_is_recursion = 0;
}

/* Returns the innermost frame's CFA, or UINTPTR_MAX. */
static uintptr_t stack_capture(struct fault *fault, struct capture_space *space,
                               const ucontext_t *context, bool is_bad_jump)
{
    fault->frame_count = 0;
    fault->stack_end = STACK_UNREADABLE;
    if (!has_room_to_walk(context))
        return UINTPTR_MAX;

    struct unwind_bounds bounds = {0};
    struct fault_walk walk = {
        .interpreted = {.stack_low = context_sp(context), .add = interpreted_frame_add},
        .cursor = unwind_cursor_at(context, &bounds),
        .native = {.frames = space->walked, .capacity = FAULT_INNER_FRAMES},
        .outer = {.space = space},
    };
    if (is_bad_jump && unwind_leave_bad_call(&walk.cursor))
        walk_add(&walk, frame_make(FRAME_MODULE_NONE, context_register(context, ARCH_CONTEXT_PC)));
    unwind_continue(&walk.cursor, &walk.native);
    uintptr_t cfa = walk.native.count > 0 ? walk.native.frames[0].cfa : UINTPTR_MAX;
    walk.interpreted.stack_high = bounds.high;
    bool has_all_interpreted = interpreted_walk(&walk.interpreted);
    native_frames_add(&walk, UINTPTR_MAX);

    if (walk.has_outer)
        outer_frames_keep(fault, &walk.outer);
    while (walk.inner_count > 0)
        fault->frames[fault->frame_count++] = space->inner[--walk.inner_count];
    fault->stack_end = has_all_interpreted ? walk.native.end : STACK_TOO_DEEP;
    stack_cut(fault);
    return cfa;
}

static void registers_capture(struct fault *fault, const ucontext_t *context)
{
    for (unsigned i = 0; i < ARCH_REGISTER_COUNT; i++)
        fault->registers[i] = context_register(context, arch_context_offset(i));
    fault->registers[ARCH_REGISTER_COUNT] = context_register(context, ARCH_CONTEXT_PC);
    fault->register_count = ARCH_REGISTER_COUNT + 1;
}

static enum fault_access access_of(const siginfo_t *info, const ucontext_t *context)
{
    if ((uintptr_t)info->si_addr == context_register(context, ARCH_CONTEXT_PC))
        return ACCESS_EXECUTE;
#ifdef __x86_64__
    enum {
        TRAP_PAGE_FAULT = 14,
        ERROR_WRITE = 2
    };
    if (context->uc_mcontext.gregs[REG_TRAPNO] == TRAP_PAGE_FAULT)
        return context->uc_mcontext.gregs[REG_ERR] & ERROR_WRITE ? ACCESS_WRITE : ACCESS_READ;
#endif
    return ACCESS_UNKNOWN;
}

/* An address in the faulting function's own frame can be bad only if the stack has run out. */
static bool is_stack_overflow(uintptr_t address, uintptr_t sp, uintptr_t cfa)
{
    return address >= sp - OVERFLOW_SLACK_BYTES &&
           address < (cfa != UINTPTR_MAX ? cfa : sp + OVERFLOW_SLACK_BYTES);
}

static void abort_reason_capture(struct fault *fault, const ucontext_t *context)
{
    if (abort_message != NULL && *abort_message != NULL)
        memory_copy_text(fault->message, sizeof fault->message, (uintptr_t)(*abort_message)->text);
    else if (has_room_to_walk(context))
        exception_capture(fault, context);
}

void fault_capture(struct fault *fault, struct capture_space *space, struct live_thread *thread,
                   const siginfo_t *info, const ucontext_t *context)
{
    struct fault_facts *facts = &fault->facts;
    *facts = (struct fault_facts){
        .thread_id = thread != NULL ? thread->id : 0,
        .tid = (uint64_t)gettid(),
        .ticks = recorder_now(),
        .signal = (uint64_t)info->si_signo,
        .code = (uint64_t)(int64_t)info->si_code,
    };
    fault->message[0] = fault->exception[0] = '\0';
    registers_capture(fault, context);
    bool is_access = (info->si_signo == SIGSEGV || info->si_signo == SIGBUS) && info->si_code > 0 &&
                     info->si_code != SI_KERNEL;
    facts->access = is_access ? access_of(info, context) : ACCESS_UNKNOWN;
    uintptr_t cfa = stack_capture(fault, space, context, facts->access == ACCESS_EXECUTE);

    if (info->si_code <= 0) {
        facts->sender_pid = (uint32_t)info->si_pid;
        facts->sender_uid = info->si_uid;
        if (info->si_signo == SIGABRT && info->si_pid == getpid())
            abort_reason_capture(fault, context);
        return;
    }
    facts->address = (uintptr_t)info->si_addr;
    if (info->si_signo == SIGSYS)
        facts->system_call = (uint32_t)info->si_syscall;
    facts->is_stack_overflow = is_access && facts->access != ACCESS_EXECUTE &&
                               is_stack_overflow(facts->address, context_sp(context), cfa);
}

bool capture_lacks_frames(struct live_thread *thread, const ucontext_t *context, uintptr_t inner,
                          uintptr_t outer)
{
    struct stack_workspace *workspace =
        context == NULL || has_room_to_walk(context) ? workspace_borrow(thread) : NULL;
    if (workspace == NULL)
        return false;
    struct unwind_trace trace = {.frames = workspace->walked, .capacity = STACK_MAX_FRAMES};
    if (context != NULL)
        unwind_from_context(context, &thread->bounds, &trace);
    else
        unwind_from_here(&thread->bounds, &trace);
    size_t i = 0;
    while (i < trace.count && trace.frames[i].cfa != inner)
        i++;
    while (i < trace.count && trace.frames[i].cfa != outer)
        i++;
    workspace_return(workspace);
    return i == trace.count && (trace.end == STACK_COMPLETE || trace.end == STACK_TOO_DEEP);
}

bool capture_is_in_abort(struct live_thread *thread, const ucontext_t *context)
{
    struct unwind_frame frames[ABORT_MAX_DEPTH];
    struct unwind_trace trace = {.frames = frames, .capacity = ABORT_MAX_DEPTH};
    if (has_room_to_walk(context))
        unwind_from_context(context, &thread->bounds, &trace);
    for (size_t i = 0; i < trace.count; i++)
        if (unwind_frame_is_in(frames[i].frame, (uintptr_t)abort))
            return true;
    return false;
}
