/* The C++ runtime is not asked: it may be linked statically and stripped, and its answer can
 * allocate. Instead the frames that led to std::terminate are searched for a pointer to a live
 * exception, which the Itanium ABI marks with a magic number.
 */
#include "lib/probes/crash/exception.h"

#include "common/unwind/registers.h"

#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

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

void memory_copy_text(char *text, size_t capacity, uintptr_t address)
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

void exception_capture(struct fault *fault, const ucontext_t *context)
{
    for (uint32_t i = 0; i < fault->register_count; i++)
        if (pointer_follow(fault, fault->registers[i]))
            return;
    for (size_t i = 0; i < SEARCH_WORDS; i++)
        if (pointer_follow(fault, word_at(context_sp(context) + i * sizeof(uintptr_t))))
            return;
}
