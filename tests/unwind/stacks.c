/* Stacks that break profilers: deep, tiny, switched, corrupt, or closed to the kernel's help. */
#include "support.h"

#include "common/unwind/arch.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    STACK_BYTES = 1 << 16,
    PAINT = 0xa5
};

/* The promise is about the library as it ships. */
#if defined(NDEBUG) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
enum {
    WALK_MAX_BYTES = 2048
};
#else
enum {
    WALK_MAX_BYTES = 8192
};
#endif

static uintptr_t handler_sp;

/* ThreadSanitizer cannot follow the deepest recursion here. */
__attribute__((noinline, no_sanitize("thread"))) static void walk_below(unsigned depth)
{
    volatile char bytes[100] = {0};
    if (depth > 1)
        walk_below(depth - 1 + bytes[0]);
    else
        unwind_from_here(&bounds, &trace);
    KEEP_FRAME();
}

static void *walk_ten_deep(void *unused)
{
    walk_below(10);
    KEEP_FRAME();
    return unused;
}

static void thread_run(void *(*function)(void *), size_t stack_bytes)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    assert_int_equal(pthread_create(&thread, &attributes, function, NULL), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}

static void walk_in_handler(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    handler_sp = (uintptr_t)__builtin_frame_address(0);
    unwind_from_here(&bounds, &trace);
    KEEP_FRAME();
}

/* Runs first, so that modules are named, rules derived and bounds learned on the small stack. */
static void crosses_a_signal_frame_using_little_stack(void **state)
{
    (void)state;
    unsigned char *stack = memset(guarded_map(STACK_BYTES), PAINT, STACK_BYTES);
    assert_int_equal(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = STACK_BYTES}, NULL), 0);
    handler_install(SIGUSR1, walk_in_handler, SA_ONSTACK);
    raise(SIGUSR1);

    while (*stack == PAINT)
        stack++;
    print_message("a walk used %zu bytes of stack\n", handler_sp - (uintptr_t)stack);
    assert_in_range(handler_sp - (uintptr_t)stack, 1, WALK_MAX_BYTES);
    assert_int_equal(trace.end, STACK_COMPLETE);
    size_t index = 0;
    while (!frame_is_at(trace.frames[index].frame, (uintptr_t)__builtin_return_address(0) - 1))
        assert_true(++index < trace.count);
}

static void *walk_very_deep(void *unused)
{
    walk_below(100000);
    return unused;
}

static void cuts_deep_recursion(void **state)
{
    (void)state;
    thread_run(walk_very_deep, 32 << 20);
    assert_int_equal(trace.end, STACK_TOO_DEEP);
    assert_int_equal(trace.count, STACK_MAX_FRAMES);
}

static void walks_the_smallest_thread(void **state)
{
    (void)state;
    thread_run(walk_ten_deep, (size_t)PTHREAD_STACK_MIN);
    assert_int_equal(trace.end, STACK_COMPLETE);
    assert_true(trace.count > 11);
}

static void fiber_main(void)
{
    walk_below(100);
    KEEP_FRAME();
}

static void walks_a_fiber_without_trusting_its_stack(void **state)
{
    (void)state;
    ucontext_t thread;
    ucontext_t fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = guarded_map(STACK_BYTES), .ss_size = STACK_BYTES};
    fiber.uc_link = &thread;
    makecontext(&fiber, fiber_main, 0);
    swapcontext(&thread, &fiber);
    assert_int_equal(trace.end, STACK_COMPLETE);
    assert_int_equal(trace.count, 100 + 2);
    assert_not_in_range(trace.frames[0].cfa, bounds.low, bounds.high);
}

static void walk_registers(uintptr_t pc, const void *sp, const void *fp)
{
    ucontext_t context = {0};
    char *saved = (char *)&context.uc_mcontext;
    memcpy(saved + ARCH_CONTEXT_PC, &pc, sizeof pc);
    memcpy(saved + arch_context_offset(ARCH_SP), &sp, sizeof sp);
    memcpy(saved + arch_context_offset(ARCH_FP), &fp, sizeof fp);
    unwind_from_context(&context, &bounds, &trace);
}

/* An address in the body of a function that has a frame. */
NOINLINE static uintptr_t caller_pc(void)
{
    return (uintptr_t)__builtin_return_address(0);
}

static void cuts_at_a_guard_page_and_keeps_errno(void **state)
{
    (void)state;
    char *guard = guarded_map(STACK_BYTES) + STACK_BYTES;
    errno = EDOM;
    walk_registers(caller_pc(), guard, guard);
    assert_int_equal(errno, EDOM);
    assert_int_equal(trace.end, STACK_UNREADABLE);
    assert_int_equal(trace.count, 1);
}

NOINLINE static void follows_frame_pointers_through_generated_code(void **state)
{
    (void)state;
    uintptr_t code = (uintptr_t)guarded_map(STACK_BYTES);
    uintptr_t records[4] = {(uintptr_t)&records[2], code + 9, 0, caller_pc()};
    walk_registers(code, records, records);
    assert_true(trace.count >= 3);
    assert_true(frame_is_at(trace.frames[1].frame, code + 8));
    assert_true(frame_is_at(trace.frames[2].frame, records[3] - 1));

    records[3] = code + 99; /* now the chain leads nowhere, so none of it is believed */
    walk_registers(code, records, records);
    assert_int_equal(trace.end, STACK_NO_RULE);
    assert_int_equal(trace.count, 1);
}

static void survives_random_stacks(void **state)
{
    (void)state;
    enum {
        WORDS = STACK_BYTES / sizeof(uintptr_t)
    };
    uintptr_t *stack = (uintptr_t *)guarded_map(STACK_BYTES);
    const uintptr_t near[] = {(uintptr_t)&stack[WORDS - 512], caller_pc(), (uintptr_t)raise, 0};
    uint64_t random = 1;
    for (size_t i = 0; i < WORDS; i++) {
        random = random * 6364136223846793005 + 1442695040888963407;
        stack[i] = near[random >> 62] + (random >> 32) % 8192;
    }
    size_t cut_count = 0;
    for (size_t i = 0; i + 1 < WORDS; i++) {
        walk_registers(stack[i], &stack[i], (const void *)stack[i + 1]);
        cut_count += trace.end != STACK_COMPLETE;
    }
    assert_true(cut_count > WORDS * 9 / 10);
}

static void *walk_under_seccomp(void *unused)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules});
    return walk_ten_deep(unused);
}

static void walks_its_own_stack_when_the_kernel_will_not_read(void **state)
{
    (void)state;
    thread_run(walk_under_seccomp, 1 << 20);
    assert_int_equal(trace.end, STACK_COMPLETE);
    assert_true(trace.count > 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(crosses_a_signal_frame_using_little_stack),
        cmocka_unit_test(cuts_deep_recursion),
        cmocka_unit_test(walks_the_smallest_thread),
        cmocka_unit_test(walks_a_fiber_without_trusting_its_stack),
        cmocka_unit_test(cuts_at_a_guard_page_and_keeps_errno),
        cmocka_unit_test(follows_frame_pointers_through_generated_code),
        cmocka_unit_test(survives_random_stacks),
        cmocka_unit_test(walks_its_own_stack_when_the_kernel_will_not_read),
    };
    return cmocka_run_group_tests(tests, unwinder_start, NULL);
}
