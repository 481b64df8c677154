/* A process to unwind from outside. Calls main, outer, middle and inner, which sets the flag whose
 * address was printed and then does what the argument says. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define KEEP_FRAME() __asm__ volatile("" ::: "memory")
#define EXPORTED __attribute__((noinline, used))

void spin(void);
void inner(const char *mode);
void middle(const char *mode);
void outer(const char *mode);

static volatile uint64_t is_ready;

EXPORTED void spin(void)
{
    for (;;)
        is_ready = 1;
}

/* Calls spin() from anonymous memory, with a frame record, as a JIT compiler's code would. */
static void *generate(void)
{
#if defined(__x86_64__)
    /* push %rbp; mov %rsp, %rbp; call *%rdi */
    static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7};
#else
    /* stp x29, x30, [sp, #-16]!; mov x29, sp; blr x0 */
    static const uint32_t code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000};
#endif
    char *page = mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    __builtin___clear_cache(page, page + sizeof code);
    return page;
}

/* Leaves return addresses of calls into libc all over the stack below its caller. */
static EXPORTED void litter(int depth) /* NOLINT(misc-no-recursion) */
{
    if (depth > 0)
        litter(depth - 1);
    else
        getppid();
    KEEP_FRAME();
}

EXPORTED void inner(const char *mode)
{
    int ends[2];
    if (strcmp(mode, "stale") == 0 && pipe(ends) == 0) {
        for (int depth = 60; depth >= 0; depth -= 4)
            litter(depth);
        is_ready = 1;
        dprintf(ends[1], "%1000000d", 0);
    }
    if (strcmp(mode, "spin") == 0)
        spin();
    if (strcmp(mode, "jit") == 0)
        ((void (*)(void (*)(void)))generate())(spin);
    for (struct timespec now; strcmp(mode, "clock") == 0; is_ready = 1)
        clock_gettime(CLOCK_MONOTONIC, &now);
    is_ready = 1;
    pause();
    KEEP_FRAME();
}

EXPORTED void middle(const char *mode)
{
    char copy[6000]; /* more than one read of the stack takes */
    inner(memcpy(copy, mode, strlen(mode) + 1));
    KEEP_FRAME();
}

EXPORTED void outer(const char *mode)
{
    middle(mode);
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    uint64_t flag = (uintptr_t)&is_ready;
    if (argc != 2 || write(STDOUT_FILENO, &flag, sizeof flag) != sizeof flag)
        return 1;
    outer(argv[1]);
    return 0;
}
