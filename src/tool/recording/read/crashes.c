/* Names the signals, codes and registers of a fault, then builds the model's crashes from them. */
#include "tool/recording/read/crashes.h"

#include "tool/recording/python.h"
#include "tool/recording/read/image.h"
#include "tool/recording/read/pool.h"
#include "tool/recording/read/stacks.h"
#include "tool/symbols/names.h"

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

static char *fault_code_name(const struct fault_facts *facts)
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

/* Describes the cause. All other fields of `crash` must be set. */
static char *fault_cause(const struct fault_facts *facts, const struct crash *crash)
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

/* By its place in a fault's record; NULL past the last. `machine` is as ELF numbers them. */
static const char *register_name(uint64_t machine, size_t number)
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

/* In a live process, a signal handler that has run for less than this may still recover. */
enum {
    HANDLER_STUCK_NS = 1000000000
};

static struct cursor faults_of(const struct process_image *image)
{
    return cursor_make(image->extras->faults.data, image->extras->faults.size);
}

static bool stack_read(struct cursor field, struct recorded_stack *stack)
{
    stack->depth = 0;
    recorded_stack_read(stack, &field);
    return !field.failed;
}

bool crashes_add_symbols(struct stacks *stacks, const struct process_image *image,
                         struct sections *sections)
{
    return sections_get(sections, SECTION_FAULTS).left == 0 ||
           stacks_add_symbols(stacks, image, sections_get(sections, SECTION_SYMBOLS));
}

void crashes_collect_frames(struct cursor section, GHashTable *frames)
{
    g_autofree struct recorded_stack *stack = g_new(struct recorded_stack, 1);
    for (struct fault_entry entry; fault_entry_get(&section, &entry);) {
        for (uint32_t i = stack_read(entry.stack, stack) ? stack->depth : 0; i-- > 0;)
            g_hash_table_add(frames, GSIZE_TO_POINTER(stack->frames[i]));
    }
}

static const struct site *marker_site(struct pool *pool)
{
    struct field fields[] = {
        {.key = pool_string(pool, "signal"), .label = pool_string(pool, "Signal")},
        {.key = pool_string(pool, "cause"), .label = pool_string(pool, "Cause")},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
        fields[i].type = TACHO_FIELD_TEXT;
        fields[i].format = TACHO_FORMAT_STRING;
        fields[i].is_searchable = true;
    }
    const char *label = pool_string(pool, "{signal}: {cause}");
    struct marker_type type = {
        .name = pool_string(pool, "tacho.crash"),
        .description = pool_string(pool, "The signal that the process crashed of"),
        .chart_label = label,
        .tooltip_label = label,
        .table_label = label,
        .locations = TACHO_LOCATION_CHART | TACHO_LOCATION_TABLE | TACHO_LOCATION_OVERVIEW,
        .field_count = G_N_ELEMENTS(fields),
        .fields = fields,
        .rows = &(struct static_row){0},
    };
    return pool_own_site(pool, "crash", "Crash", TACHO_COLOR_RED, marker_type_publish(pool, &type));
}

static const char *text_or_null(struct pool *pool, struct cursor text)
{
    g_autofree char *copy = g_strstrip(g_strndup((const char *)text.at, text.left));
    return copy && *copy ? pool_string(pool, copy) : NULL;
}

static const char *string_take(struct pool *pool, char *text)
{
    g_autofree char *taken = text;
    return pool_string(pool, taken);
}

/* GCC marks a type that is local to its file with a star. */
static const char *exception_name(struct pool *pool, struct cursor text)
{
    const char *mangled = text_or_null(pool, text);
    char *name = mangled ? name_from_type(mangled + (*mangled == '*')) : NULL;
    return name ? string_take(pool, name) : mangled;
}

static void registers_read(struct crash *crash, struct pool *pool, uint64_t machine,
                           struct cursor values)
{
    struct crash_register *registers =
        pool_allocate(pool, FAULT_REGISTER_COUNT * sizeof *registers);
    crash->registers = registers;
    for (const char *name;
         cursor_has_more(&values) && (name = register_name(machine, crash->register_count));)
        registers[crash->register_count++] = (struct crash_register){name, cursor_uint(&values)};
}

static void stack_set(struct crash *crash, const struct process_image *image, struct stacks *stacks,
                      const struct fault_entry *entry)
{
    g_autofree struct recorded_stack *stack = g_new(struct recorded_stack, 1);
    if (!stack_read(entry->stack, stack))
        *stack = (struct recorded_stack){.end = STACK_UNREADABLE};
    crash->stack = stacks_intern_fault(stacks, image, stack);
    if (entry->facts.gap_frames == 0 || entry->facts.gap_depth >= stack->depth)
        return;
    crash->gap_frames = entry->facts.gap_frames;
    crash->gap_is_recursion = entry->facts.gap_is_recursion;
    stack->depth = (uint32_t)entry->facts.gap_depth;
    if (stack->depth > 0 || stack->end != STACK_COMPLETE)
        crash->gap_caller = stacks_intern(stacks, image, stack);
}

static bool is_sent(const struct fault_facts *facts)
{
    int64_t code = (int64_t)facts->code;
    return code == SI_USER || code == SI_QUEUE || code == SI_TKILL;
}

static struct crash *crash_new(const struct process_image *image, struct pool *pool,
                               struct stacks *stacks, const struct fault_entry *entry)
{
    const struct fault_facts *facts = &entry->facts;
    struct crash *crash = pool_allocate(pool, sizeof *crash);
    *crash = (struct crash){
        .process = image->process,
        .thread = image_thread(image, facts->thread_id),
        .tid = (uint32_t)facts->tid,
        .time_ns = timeline_ns(image->timeline, facts->ticks),
        .signal = (int)(facts->signal & 0x7f),
        .code = string_take(pool, fault_code_name(facts)),
        .message = text_or_null(pool, entry->message),
        .exception = exception_name(pool, entry->exception),
        .has_address = (int64_t)facts->code > 0 && facts->code != SI_KERNEL,
        .address = facts->address,
        .has_sender = is_sent(facts),
        .sender_pid = (uint32_t)facts->sender_pid,
        .sender_uid = (uint32_t)facts->sender_uid,
        .is_stack_overflow = facts->is_stack_overflow,
        .was_handled = entry->state != FAULT_FATAL,
        .site = marker_site(pool),
    };
    crash->signal_name = string_take(pool, signal_name(crash->signal));
    crash->cause = string_take(pool, fault_cause(facts, crash));
    registers_read(crash, pool, image->draft->entry.machine, entry->registers);
    stack_set(crash, image, stacks, entry);
    return crash;
}

static int compare_times(const void *left, const void *right)
{
    uint64_t a = ((const struct fault_entry *)left)->facts.ticks;
    uint64_t b = ((const struct fault_entry *)right)->facts.ticks;
    return (a > b) - (a < b);
}

/* A handler that gives up aborts, or sends the signal again, which any thread can then take. */
static bool is_echo(const struct crash *first, const struct fault_facts *facts)
{
    for (const struct crash *crash = first; crash; crash = crash->next) {
        if (crash->was_handled && is_sent(facts) && facts->sender_pid == crash->process->pid &&
            (facts->tid == crash->tid || facts->signal == (uint64_t)crash->signal))
            return true;
    }
    return false;
}

static bool may_yet_recover(const struct process_image *image, const struct fault_entry *entry)
{
    const struct process *process = image->process;
    return entry->state == FAULT_HANDLING && process->fate == FATE_RUNNING &&
           process->end_ns - timeline_ns(image->timeline, entry->facts.ticks) < HANDLER_STUCK_NS;
}

void crashes_publish(struct process_image *image, struct pool *pool, struct stacks *stacks)
{
    struct fault_entry entries[FAULT_CAPACITY];
    size_t count = 0;
    for (struct cursor section = faults_of(image);
         count < FAULT_CAPACITY && fault_entry_get(&section, &entries[count]);)
        count += !may_yet_recover(image, &entries[count]);
    qsort(entries, count, sizeof *entries, compare_times);

    struct process *process = image->process;
    const struct crash **link = &process->crash;
    for (const struct fault_entry *entry = entries; entry < entries + count; entry++) {
        if (entry->state == FAULT_FATAL && process->fate == FATE_KILLED && process->signal == 0)
            process->signal = (int)(entry->facts.signal & 0x7f);
        if (is_echo(process->crash, &entry->facts))
            continue;
        struct crash *crash = crash_new(image, pool, stacks, entry);
        *link = crash;
        link = &crash->next;
    }
}

/* The C++ runtime can also be linked into the program. */
static bool is_runtime(const struct function *function)
{
    static const char MODULES[] =
        "^(lib(c|m|stdc\\+\\+|c\\+\\+|c\\+\\+abi|gcc_s|tacho.*)\\.so|ld-linux)";
    static const char NAMES[] = "^(__gnu_cxx::__verbose|__cxxabiv1::|__cxa_|__gxx_|_Unwind_|std::(_"
                                "_)?(terminate|throw_|rethrow_))";
    return function->kind != FUNCTION_NATIVE || (!function->module && !function->is_named) ||
           (function->module && g_regex_match_simple(MODULES, function->module->name, 0, 0)) ||
           g_regex_match_simple(NAMES, function->name, 0, 0);
}

const struct frame *crash_culprit(const struct crash *crash)
{
    const struct frame *innermost = crash->stack->frame;
    for (const struct stack *stack = crash->stack; stack; stack = stack->caller) {
        if (!is_runtime(stack->frame->function))
            return stack->frame;
    }
    return innermost;
}

char *crash_summary(const struct crash *crash)
{
    const struct frame *frame = crash_culprit(crash);
    GString *text = g_string_new(crash->signal_name);
    if (frame->function->kind == FUNCTION_NATIVE)
        g_string_append_printf(text, " in %s", frame->function->name);
    if (frame->file && frame->line > 0) {
        const char *file = source_short_name(frame->file);
        g_string_append_printf(text, " (%s:%u)", file, frame->line);
    }
    g_string_append_printf(text, ": %s", crash->cause);
    return g_string_free(text, false);
}
