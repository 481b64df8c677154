#include "tool/recording/read/crash_text.h"

#include <elf.h>
#include <inttypes.h>
#include <signal.h>

enum {
    CODE_SECCOMP = 1 /* SYS_SECCOMP, which libc does not define */
};

#define CODE(signal, code, meaning)  \
    {                                \
        signal, code, #code, meaning \
    }

/* A meaning that starts with a comma follows an address. A signal of 0 is any. */
static const struct code {
    int signal;
    int number;
    const char *name;
    const char *meaning;
} CODES[] = {
    CODE(0, SI_USER, NULL),
    CODE(0, SI_QUEUE, NULL),
    CODE(0, SI_TKILL, NULL),
    CODE(0, SI_TIMER, "a timer of the program's sent it"),
    CODE(SIGSEGV, SI_KERNEL,
         "a protection fault, as from a garbage pointer or a misaligned vector access"),
    CODE(SIGBUS, SI_KERNEL, "a protection fault, as from a garbage stack or frame pointer"),
    CODE(SIGTRAP, SI_KERNEL, "a breakpoint instruction"),
    CODE(SIGSEGV, SEGV_MAPERR, ", where nothing is mapped"),
    CODE(SIGSEGV, SEGV_ACCERR, ", which its mapping does not allow"),
    CODE(SIGSEGV, SEGV_PKUERR, ", which a protection key does not allow"),
    CODE(SIGSEGV, SEGV_MTESERR, ", with the wrong memory tag"),
    CODE(SIGBUS, BUS_ADRALN, ", which is misaligned"),
    CODE(SIGBUS, BUS_ADRERR, ", past the end of a mapped file or on a full or failing disk"),
    CODE(SIGBUS, BUS_MCEERR_AR, ", where the memory has a hardware error"),
    CODE(SIGFPE, FPE_INTDIV, "an integer division by zero, or one that overflows"),
    CODE(SIGFPE, FPE_INTOVF, "an integer overflow"),
    CODE(SIGFPE, FPE_FLTDIV, "a floating-point division by zero"),
    CODE(SIGFPE, FPE_FLTOVF, "a floating-point overflow"),
    CODE(SIGFPE, FPE_FLTUND, "a floating-point underflow"),
    CODE(SIGFPE, FPE_FLTRES, "an inexact floating-point result"),
    CODE(SIGFPE, FPE_FLTINV, "an invalid floating-point operation"),
    CODE(SIGILL, ILL_ILLOPC, "an illegal instruction, or one that this processor lacks"),
    CODE(SIGILL, ILL_ILLOPN, "a compiler's trap, or an instruction that this processor lacks"),
    CODE(SIGILL, ILL_PRVOPC, "a privileged instruction"),
    CODE(SIGTRAP, TRAP_BRKPT, "a breakpoint instruction, or a compiler's trap"),
    CODE(SIGTRAP, TRAP_TRACE, "a single step"),
    {SIGSYS, CODE_SECCOMP, "SYS_SECCOMP", NULL},
};

static const struct code *code_find(const struct fault_facts *facts)
{
    for (const struct code *code = CODES; code < CODES + G_N_ELEMENTS(CODES); code++) {
        if ((code->signal == 0 || (uint64_t)code->signal == facts->signal) &&
            code->number == (int64_t)facts->code)
            return code;
    }
    return NULL;
}

char *signal_name(int signal)
{
    const char *name = sigabbrev_np(signal);
    return name ? g_strconcat("SIG", name, NULL) : g_strdup_printf("signal %d", signal);
}

char *fault_code_name(const struct fault_facts *facts)
{
    const struct code *code = code_find(facts);
    return code ? g_strdup(code->name) : g_strdup_printf("%" PRId64, (int64_t)facts->code);
}

static char *cause_of_sent(const struct crash *crash)
{
    if (crash->exception)
        return g_strdup_printf("an uncaught exception of type %s%s%s", crash->exception,
                               crash->message ? ": " : "", crash->message ?: "");
    if (crash->message)
        return g_strdup(crash->message);
    if (crash->sender_pid == crash->process->pid)
        return g_strdup("raised by the program itself");
    if (crash->sender_pid == 0)
        return g_strdup_printf("sent by user %u from outside its PID namespace", crash->sender_uid);
    return g_strdup_printf("sent by pid %u of user %u", crash->sender_pid, crash->sender_uid);
}

char *fault_cause(const struct fault_facts *facts, const struct crash *crash)
{
    static const char *const ACCESSES[] = {[ACCESS_UNKNOWN] = "an access to",
                                           [ACCESS_READ] = "a read of",
                                           [ACCESS_WRITE] = "a write to",
                                           [ACCESS_EXECUTE] = "a jump to"};
    const struct code *code = code_find(facts);
    if (crash->has_sender)
        return cause_of_sent(crash);
    if (crash->is_stack_overflow)
        return g_strdup_printf("a stack overflow, at 0x%" PRIx64, facts->address);
    if (facts->signal == SIGSYS)
        return g_strdup_printf("a seccomp filter refused system call %" PRIu64, facts->system_call);
    if (!code)
        return g_strdup("raised by the kernel");
    if (code->meaning[0] != ',')
        return g_strdup(code->meaning);
    return g_strdup_printf("%s 0x%" PRIx64 "%s", ACCESSES[facts->access % G_N_ELEMENTS(ACCESSES)],
                           facts->address, code->meaning);
}

const char *register_name(uint64_t machine, size_t number)
{
    static const char *const X86_64[] = {"rax", "rdx", "rcx", "rbx", "rsi", "rdi",
                                         "rbp", "rsp", "r8",  "r9",  "r10", "r11",
                                         "r12", "r13", "r14", "r15", "rip"};
    static const char *const ARM64[] = {
        "x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",  "x9",  "x10",
        "x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",
        "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp",  "pc"};
    if (machine == EM_AARCH64)
        return number < G_N_ELEMENTS(ARM64) ? ARM64[number] : NULL;
    return number < G_N_ELEMENTS(X86_64) ? X86_64[number] : NULL;
}
