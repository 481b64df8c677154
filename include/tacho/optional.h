/* What TACHO_OPTIONAL does. Define that and include <tacho.h> instead.
 *
 * Every public function becomes a stub, private to the library or program that is being built. It
 * returns zero until Tacho, once loaded, points it at the real function. A stub only jumps, so it
 * serves for any signature and adds no frame to a recorded stack. The linker keeps one copy of the
 * stubs per module.
 */
#ifndef TACHO_OPTIONAL_H
#define TACHO_OPTIONAL_H

#pragma GCC system_header

#include <tacho/functions.h>
#include <tacho/notes.h>

/* clang-format off */
#if defined(__x86_64__)
#define TACHO_STUB_BODY_(pointer)          \
    "endbr64\n"                            \
    "movq " pointer "(%rip), %r11\n"       \
    "testq %r11, %r11\n"                   \
    "jz 1f\n"                              \
    "jmp *%r11\n"                          \
    "1: xorl %eax, %eax\n"                 \
    "xorl %edx, %edx\n"                    \
    "xorps %xmm0, %xmm0\n"                 \
    "xorps %xmm1, %xmm1\n"                 \
    "ret\n"
#elif defined(__aarch64__)
#define TACHO_STUB_BODY_(pointer)          \
    "hint 34\n"                            \
    "adrp x16, " pointer "\n"              \
    "add x16, x16, :lo12:" pointer "\n"    \
    "ldar x16, [x16]\n"                    \
    "cbz x16, 1f\n"                        \
    "br x16\n"                             \
    "1: mov x0, xzr\n"                     \
    "mov x1, xzr\n"                        \
    "fmov d0, xzr\n"                       \
    "fmov d1, xzr\n"                       \
    "ret\n"
#else
#error "Tacho supports x86-64 and arm64; define TACHO_DISABLE elsewhere"
#endif

/* Functions are only ever added, so their count tells apart the stubs of two versions. */
#define TACHO_SECTION_(name, flags, type) \
    ".pushsection " name ", \"" flags "G\", %" type ", tacho_optional_" TACHO_FUNCTION_COUNT_ ", comdat\n"

#define TACHO_PRIVATE_(symbol, type)       \
    ".weak " symbol "\n"                   \
    ".hidden " symbol "\n"                 \
    ".type " symbol ", %" type "\n"        \
    symbol ":\n"

#define TACHO_PRAGMA_(text) _Pragma(#text)

/* Names of their own leave the real functions to other code in the module. .ifndef is for link-time
 * optimisation, which puts many files through the assembler as one. */
#define TACHO_STUB_(name)                                                \
    TACHO_PRAGMA_(redefine_extname name name##_optional)                 \
    __asm__(".ifndef " #name "_optional\n"                               \
            TACHO_SECTION_(".bss.tacho_optional", "aw", "nobits")        \
            ".balign 8\n"                                                \
            ".L" #name ": .zero 8\n"                                     \
            ".popsection\n"                                              \
            TACHO_SECTION_(".text.tacho_optional", "ax", "progbits")     \
            ".balign 16\n"                                               \
            TACHO_PRIVATE_(#name "_optional", "function")                \
            TACHO_STUB_BODY_(".L" #name)                                 \
            ".size " #name "_optional, . - " #name "_optional\n"         \
            ".popsection\n"                                              \
            TACHO_SECTION_(".note.tacho", "a", "note")                   \
            TACHO_NOTE_(TACHO_NOTE_FUNCTION_, ".L" #name, #name)         \
            ".popsection\n"                                              \
            ".endif");

TACHO_FUNCTIONS_(TACHO_STUB_)

__asm__(".ifndef tacho_gate_optional\n"
        TACHO_SECTION_(".data.tacho_optional", "aw", "progbits")
        ".balign 8\n"
        TACHO_PRIVATE_("tacho_gate_optional", "object")
        ".quad 1f\n"
        ".size tacho_gate_optional, 8\n"
        "1: .long 0\n"
        ".popsection\n"
        TACHO_SECTION_(".note.tacho", "a", "note")
        TACHO_NOTE_(TACHO_NOTE_GATE_, "tacho_gate_optional", "")
        ".popsection\n"
        ".endif");
/* clang-format on */

TACHO_EXTERN_ __attribute__((visibility("hidden"))) const uint32_t *tacho_gate_optional;

/* The acquire pairs with the release in Tacho's note_connect(). */
#define TACHO_OPEN_(bit)                                                                           \
    ((__atomic_load_n(__atomic_load_n(&tacho_gate_optional, __ATOMIC_ACQUIRE), __ATOMIC_RELAXED) & \
      (bit)) != 0)

static inline void tacho_note_ask_(uint32_t type, void *target, const char *name, void *state)
{
    (void)name, (void)state;
    if (type == TACHO_NOTE_RECORDER_)
        ((void (*)(void))target)();
}

static inline int tacho_module_ask_(struct tacho_module_ *module, size_t size, void *state)
{
    (void)size;
    tacho_notes_visit_(module, tacho_note_ask_, state);
    return 0;
}

__attribute__((weak, visibility("hidden"))) bool tacho_optional_has_asked_;

/* Asks a Tacho that was loaded earlier. One that comes later looks for the notes by itself. */
__attribute__((constructor(101))) static void tacho_optional_start_(void)
{
    if (!tacho_optional_has_asked_)
        tacho_modules_visit_(tacho_module_ask_, NULL);
    tacho_optional_has_asked_ = true;
}

#endif
