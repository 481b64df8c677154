/* A function that jumps through a pointer. It leaves the arguments and the return address as
 * they are, so it serves for any signature and adds no frame to a recorded stack. */
#pragma once

/* Each body opens with the landing pad that branch protection requires of an indirect call. */
#if defined(__x86_64__)
#define STUB_BODY(pointer) \
    "endbr64\n"            \
    "jmp *" #pointer "(%rip)\n"
#elif defined(__aarch64__)
#define STUB_BODY(pointer)                 \
    "hint 34\n"                            \
    "adrp x16, " #pointer "\n"             \
    "ldr x16, [x16, :lo12:" #pointer "]\n" \
    "br x16\n"
#else
#error "Tacho supports x86-64 and arm64"
#endif

/* clang-format off */
#define STUB_DEFINE(name, pointer)           \
    __asm__(".pushsection .text\n"           \
            ".balign 16\n"                   \
            ".globl " #name "\n"             \
            ".type " #name ", %function\n"   \
            #name ":\n"                      \
            ".cfi_startproc\n"               \
            STUB_BODY(pointer)               \
            ".cfi_endproc\n"                 \
            ".size " #name ", . - " #name "\n" \
            ".popsection")
/* clang-format on */
