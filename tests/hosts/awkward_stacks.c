/* Programs with small, foreign, broken, deep and generated stacks. */
#include "work.h"

#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <tacho.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    GUARD_BYTES = 64 << 10
};

/* Calls a function with this stack pointer, from code that has no unwind data and whose frame
 * register is `frame`. */
void call_on_stack(void (*function)(void), void *stack, void *frame);

#ifdef __x86_64__
__asm__(".text\ncall_on_stack: push %rbx; push %rbp; mov %rsp, %rbx; mov %rsi, %rsp\n"
        "mov %rdx, %rbp; call *%rdi; mov %rbx, %rsp; pop %rbp; pop %rbx; ret");
/* mov $20000000, %ecx; 1: dec %ecx; jnz 1b; ret */
static const uint8_t LOOP[] = {0xb9, 0x00, 0x2d, 0x31, 0x01, 0xff, 0xc9, 0x75, 0xfc, 0xc3};
#else
__asm__(
    ".text\ncall_on_stack: stp x29, x30, [sp, -32]!; str x19, [sp, 16]; mov x19, sp\n"
    "mov sp, x1; mov x29, x2; blr x0; mov sp, x19; ldr x19, [sp, 16]; ldp x29, x30, [sp], 32; ret");
/* mov w0, 0x1000000; 1: subs w0, w0, 1; b.ne 1b; ret */
static const uint32_t LOOP[] = {0x52a02000, 0x71000400, 0x54ffffe1, 0xd65f03c0};
#endif

/* Memory with a guard on each side. */
static char *guarded_new(size_t size_bytes)
{
    char *all =
        mmap(NULL, size_bytes + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mprotect(all + GUARD_BYTES, size_bytes, PROT_READ | PROT_WRITE) == 0);
    return all + GUARD_BYTES;
}

static NOINLINE void work(void)
{
    TACHO_ZONE("work");
    TACHO_MARK_WITH("with stack", (.stack = TACHO_STACK_FULL));
    burn_ms(150);
}

static void *work_in_thread(void *unused)
{
    work();
    return unused;
}

static void smallest_thread(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    REQUIRE(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
    REQUIRE(pthread_create(&thread, &attributes, work_in_thread, NULL) == 0);
    pthread_join(thread, NULL);
}

static char *signal_stack_use(size_t size_bytes)
{
    stack_t stack = {.ss_sp = guarded_new(size_bytes), .ss_size = size_bytes};
    return sigaltstack(&stack, NULL) == 0 ? (char *)stack.ss_sp + size_bytes : NULL;
}

static void raise_on_signal_stack(void (*handler)(int))
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    REQUIRE(raise(SIGUSR1) == 0);
}

static void work_in_handler(__attribute__((unused)) int number)
{
    burn_ms(100);
}

static void small_signal_stack(void)
{
    REQUIRE(signal_stack_use(8192) != NULL);
    work();
    raise_on_signal_stack(work_in_handler);
}

static char *handler_frame;

static void note_frame(__attribute__((unused)) int number)
{
    handler_frame = __builtin_frame_address(0);
}

static void work_briefly(__attribute__((unused)) int number)
{
    burn_ms(15);
}

/* The kernel's signal frame differs between processors, so the sizes are measured from it. */
static void tight_signal_stacks(void)
{
    work();
    char *top = signal_stack_use(GUARD_BYTES);
    raise_on_signal_stack(note_frame);
    size_t frame_bytes = (size_t)(top - handler_frame);
    for (size_t spare_bytes = 768; spare_bytes <= 4096; spare_bytes += 128) {
        if (signal_stack_use(frame_bytes + spare_bytes) != NULL)
            burn_ms(15);
        REQUIRE(signal_stack_use(2 * frame_bytes + spare_bytes) != NULL);
        raise_on_signal_stack(work_briefly);
    }
}

static void undeclared_context(void)
{
    ucontext_t own;
    ucontext_t other;
    getcontext(&other);
    other.uc_stack = (stack_t){.ss_sp = guarded_new(GUARD_BYTES), .ss_size = GUARD_BYTES};
    other.uc_link = &own;
    makecontext(&other, work, 0);
    REQUIRE(swapcontext(&own, &other) == 0);
}

static void frame_in_a_guard(void)
{
    char *end = guarded_new(GUARD_BYTES) + GUARD_BYTES;
    call_on_stack(work, end, end + 64);
}

static NOINLINE void descend(unsigned depth)
{
    if (depth == 0)
        work();
    else
        descend(depth - 1);
    KEEP_FRAME();
}

static void deep(void)
{
    descend(100000);
}

static void generated(void)
{
    char *code = guarded_new(GUARD_BYTES);
    memcpy(code, LOOP, sizeof LOOP);
    __builtin___clear_cache(code, code + sizeof LOOP);
    REQUIRE(mprotect(code, GUARD_BYTES, PROT_READ | PROT_EXEC) == 0);
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    REQUIRE(map != NULL);
    fprintf(map, "%lx %zx JS:*hot loop.js:7\n", (unsigned long)code, sizeof LOOP);
    REQUIRE(fclose(map) == 0 && puts(path) >= 0);
    FOR_MS(300)
        ((void (*)(void))code)();
}

static NOINLINE void turn_left(uint64_t path, int depth);
static NOINLINE void turn_right(uint64_t path, int depth);

#define TURN(name)                                                         \
    static void name(uint64_t path, int depth)                             \
    {                                                                      \
        if (depth == 0)                                                    \
            TACHO_MARK_WITH(#name, (.stack = TACHO_STACK_FULL));           \
        else                                                               \
            (path % 2 == 0 ? turn_left : turn_right)(path / 2, depth - 1); \
        KEEP_FRAME();                                                      \
    }
TURN(turn_left)
TURN(turn_right)

static void endless_distinct_stacks(void)
{
    long early_kib = 0;
    for (uint64_t i = 0; i < 400000; i++) {
        TACHO_ZONE("zone");
        turn_left(i, 20);
        early_kib = i == 100000 ? resident_kib() : early_kib;
    }
    REQUIRE(resident_kib() - early_kib < 512);
}

SCENARIOS(SCENARIO(smallest_thread), SCENARIO(small_signal_stack), SCENARIO(tight_signal_stacks),
          SCENARIO(undeclared_context), SCENARIO(frame_in_a_guard), SCENARIO(deep),
          SCENARIO(generated), SCENARIO(endless_distinct_stacks))
