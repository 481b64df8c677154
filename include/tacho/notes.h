/* The ELF notes by which Tacho and code built with TACHO_OPTIONAL find each other, whichever is
 * loaded first and whatever symbols they export. Nothing here is for direct use.
 *
 * Built libraries depend on this layout for ever. A note's content is a 32-bit distance from itself
 * to its target, and then a name.
 */
#ifndef TACHO_NOTES_H
#define TACHO_NOTES_H

#pragma GCC system_header

#include <elf.h>
#include <stddef.h>

#define TACHO_NOTE_RECORDER_ 1 /* a void (*)(void) that connects every loaded module */
#define TACHO_NOTE_FUNCTION_ 2 /* a pointer, NULL until it is set to the function of that name */
#define TACHO_NOTE_GATE_ 3     /* the module's tacho_gate_; it follows its functions */

#define TACHO_QUOTE_(text) #text

/* clang-format off */
#define TACHO_NOTE_(type, target, name)             \
    ".balign 4\n"                                   \
    ".long 6, 2f - 1f, " TACHO_QUOTE_(type) "\n"    \
    ".asciz \"Tacho\"\n"                            \
    ".balign 4\n"                                   \
    "1: .long " target " - .\n"                     \
    ".asciz \"" name "\"\n"                         \
    "2: .balign 4\n"
/* clang-format on */

/* The start of struct dl_phdr_info, which <link.h> shows only with _GNU_SOURCE. */
struct tacho_module_ {
    char *base;
    const char *path;
    const Elf64_Phdr *segments;
    Elf64_Half segment_count;
};

extern __attribute__((visibility("default"))) int
tacho_modules_visit_(int (*visit)(struct tacho_module_ *, size_t, void *),
                     void *state) __asm__("dl_iterate_phdr");

typedef void tacho_note_visitor_(uint32_t type, void *target, const char *name, void *state);

static inline void tacho_segment_visit_(char *at, const Elf64_Phdr *segment,
                                        tacho_note_visitor_ *visit, void *state)
{
    const size_t pad = segment->p_align == 8 ? 7 : 3;
    for (size_t left = segment->p_memsz; left >= sizeof(Elf64_Nhdr);) {
        const Elf64_Nhdr *note = (const Elf64_Nhdr *)(void *)at;
        size_t content = (sizeof *note + note->n_namesz + pad) & ~pad;
        size_t size = (content + note->n_descsz + pad) & ~pad;
        if (size > left)
            return;
        if (note->n_namesz == 6 && note->n_descsz > sizeof(int32_t) &&
            __builtin_memcmp(note + 1, "Tacho", 6) == 0)
            visit(note->n_type, at + content + *(const int32_t *)(void *)(at + content),
                  at + content + sizeof(int32_t), state);
        at += size;
        left -= size;
    }
}

static inline void tacho_notes_visit_(const struct tacho_module_ *module,
                                      tacho_note_visitor_ *visit, void *state)
{
    for (size_t i = 0; i < module->segment_count; i++) {
        const Elf64_Phdr *segment = &module->segments[i];
        if (segment->p_type == PT_NOTE)
            tacho_segment_visit_((char *)((uintptr_t)module->base + segment->p_vaddr), segment,
                                 visit, state);
    }
}

#endif
