/* Runs in a signal handler.
 *
 * The signal of a tick in the kernel is delivered on the way back to user code. After a fault,
 * x86-64 has the resume flag set there, and after a system call it does not. A hypervisor's own
 * faults and an interrupted string instruction can set it too, so the kernel must also have charged
 * system time.
 */
#include "lib/probes/cpu/faults.h"

#include "lib/core/sandbox.h"
#include "lib/core/unwind/loader.h"

#if defined(__x86_64__)

enum {
    RESUME_FLAG = 1 << 16,
    REP_PREFIX = 0xf3,
    PAGE_BYTES = 4096,
    CACHE_LINE_BYTES = 64,
};

/* One that has just faulted stands at the start of a page. The code may be execute-only, so the
 * kernel reads it. */
static bool is_interrupted_string(const greg_t *registers)
{
    uint8_t prefix = 0;
    return (uintptr_t)registers[REG_RDI] % PAGE_BYTES >= CACHE_LINE_BYTES &&
           (uintptr_t)registers[REG_RSI] % PAGE_BYTES >= CACHE_LINE_BYTES &&
           kernel_copy(&prefix, (uintptr_t)registers[REG_RIP], 1) == 1 && prefix == REP_PREFIX;
}

bool tick_was_in_fault(struct live_thread *thread, const ucontext_t *context)
{
    const greg_t *registers = context->uc_mcontext.gregs;
    bool is_resumed = registers[REG_EFL] & RESUME_FLAG;
    uint64_t before_ns = atomic_load(&thread->sampling.fault_system_ns);
    /* A thread that has never been seen with the flag is spared reading its clocks. */
    if ((!is_resumed && before_ns == 0) || !sandbox_allows(SYS_clock_gettime))
        return false;
    uint64_t system_ns = thread_system_ns(thread);
    atomic_store(&thread->sampling.fault_system_ns, system_ns ?: 1);
    return is_resumed && system_ns > before_ns && !is_interrupted_string(registers);
}

#else

bool tick_was_in_fault(struct live_thread *thread, const ucontext_t *context)
{
    (void)thread;
    (void)context;
    return false;
}

#endif
