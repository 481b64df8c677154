/* Single-steps awkward code on x86-64, and checks the whole stack at every instruction.
 *
 * The truth comes from watching calls and returns, so it owes nothing to unwind data.
 */
#include "support.h"

#include <alloca.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    TRAP_FLAG = 0x100,
    CALLS_MAX = 64,
    INSTRUCTION_MAX_BYTES = 15
};

static struct {
    uintptr_t slots[CALLS_MAX]; /* where each call in progress keeps its return address */
    size_t depth;
    size_t outer_frames;
    uintptr_t pc, sp;
    unsigned steps, wrong;
} watch;

static void calls_follow(uintptr_t pc, uintptr_t sp)
{
    while (watch.depth > 0 && watch.slots[watch.depth - 1] < sp)
        watch.depth--;
    uintptr_t pushed = *(const uintptr_t *)sp;
    if (sp == watch.sp - 8 && pushed - watch.pc - 1 < INSTRUCTION_MAX_BYTES && pushed != pc)
        watch.slots[watch.depth++] = sp;
    watch.pc = pc;
    watch.sp = sp;
}

static bool trace_is_true(void)
{
    if (trace.end != STACK_COMPLETE || trace.count != watch.outer_frames + watch.depth)
        return false;
    for (size_t i = 0; i < watch.depth; i++) {
        uintptr_t slot = watch.slots[watch.depth - 1 - i];
        if (!frame_is_at(trace.frames[i + 1].frame, *(const uintptr_t *)slot - 1) ||
            trace.frames[i].cfa != slot + 8)
            return false;
    }
    return frame_is_at(trace.frames[0].frame, watch.pc);
}

static void step_check(int number, siginfo_t *info, void *argument)
{
    (void)number, (void)info;
    greg_t *registers = ((ucontext_t *)argument)->uc_mcontext.gregs;
    calls_follow((uintptr_t)registers[REG_RIP], (uintptr_t)registers[REG_RSP]);
    unwind_from_context(argument, &bounds, &trace);
    if (watch.depth > 0) {
        watch.steps++;
        watch.wrong += !trace_is_true();
    } else if (watch.steps == 0) {
        watch.outer_frames = trace.count;
        registers[REG_EFL] |= TRAP_FLAG;
    } else {
        registers[REG_EFL] &= ~TRAP_FLAG;
    }
}

/* The alloca() makes this frame depend on rbp, so a callee's wrong rule for rbp shows. */
NOINLINE static void check_stepping(void (*function)(void))
{
    memset(&watch, 0, sizeof watch);
    handler_install(SIGTRAP, step_check, 0);
    __asm__ volatile("int3; nop" : : "r"(alloca(watch.steps + 1)) : "memory");
    function();
    KEEP_FRAME();
    assert_true(watch.steps > 1);
    assert_int_equal(watch.wrong, 0);
}

NOINLINE static void leaf(volatile char *bytes)
{
    bytes[0] = 1;
}

NOINLINE static void realign_stack(void)
{
    _Alignas(64) volatile char aligned[64];
    leaf(aligned);
    leaf(alloca((size_t)aligned[0] * 100));
    KEEP_FRAME();
}

/* Neither is called anywhere else, so both go through the loader's lazy binding. */
static void call_libraries(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    leaf((char[]){(char)strtol("12", NULL, 10)});
}

void stub_without_unwind_data(void);
void openssl_style(void);
__asm__(".text\n"
        "stub_without_unwind_data: nop; nop; ret\n"
        "openssl_style: .cfi_startproc\n"
        "mov %rsp, %rax; .cfi_def_cfa_register %rax\n"
        "sub $200, %rsp; and $-64, %rsp; mov %rax, 16(%rsp)\n"
        ".cfi_escape 0x0f, 5, 0x77, 16, 0x06, 0x23, 8\n" /* CFA = *(rsp + 16) + 8 */
        "xor %eax, %eax; call stub_without_unwind_data\n"
        "mov 16(%rsp), %rsp; .cfi_def_cfa %rsp, 8\n"
        "ret; .cfi_endproc\n");

static void realigned_frames_and_leaves(void **state)
{
    (void)state;
    check_stepping(realign_stack);
}

static void plt_lazy_binding_and_vdso(void **state)
{
    (void)state;
    check_stepping(call_libraries);
}

static void hand_written_assembly(void **state)
{
    (void)state;
    check_stepping(openssl_style);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(realigned_frames_and_leaves),
        cmocka_unit_test(plt_lazy_binding_and_vdso),
        cmocka_unit_test(hand_written_assembly),
    };
    return cmocka_run_group_tests(tests, unwinder_start, NULL);
}
