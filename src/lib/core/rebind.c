#include "lib/core/rebind.h"

#include "lib/core/exports.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

/* The stubs' code repeats these numbers. */
enum {
    MAX_REBINDINGS = 256,
    STUB_BYTES = 32,
};
_Static_assert(sizeof(struct rebinding) == 32, "the stubs step through the table by this");

static __attribute__((used)) struct rebinding rebindings[MAX_REBINDINGS] __asm__("rebind_table");
static size_t rebinding_count;
static bool has_failed;

extern __attribute__((visibility("hidden"))) const char rebind_stubs[];

__asm__(".pushsection .text\n"
        ".balign 32\n"
        ".type rebind_stubs, %function\n"
        "rebind_stubs:\n"
        ".cfi_startproc\n"
        ".set .Lrebind_offset, 0\n"
        ".rept 256\n"
#ifdef __x86_64__
        "endbr64\n"
        "lea rebind_table + .Lrebind_offset(%rip), %r11\n"
        "movq %r11, %xmm0\n"
        "jmp *(%r11)\n"
#else
        "hint 34\n"
        "adrp x16, rebind_table + .Lrebind_offset\n"
        "add x16, x16, :lo12:rebind_table + .Lrebind_offset\n"
        "fmov d0, x16\n"
        "ldr x16, [x16]\n"
        "br x16\n"
#endif
        ".balign 32\n"
        ".set .Lrebind_offset, .Lrebind_offset + 32\n"
        ".endr\n"
        ".cfi_endproc\n"
        ".size rebind_stubs, . - rebind_stubs\n"
        ".popsection");

#ifdef __x86_64__
enum {
    RELOCATION_CALL = R_X86_64_JUMP_SLOT,
    RELOCATION_ADDRESS = R_X86_64_GLOB_DAT,
    RELOCATION_POINTER = R_X86_64_64,
};
#else
enum {
    RELOCATION_CALL = R_AARCH64_JUMP_SLOT,
    RELOCATION_ADDRESS = R_AARCH64_GLOB_DAT,
    RELOCATION_POINTER = R_AARCH64_ABS64,
};
#endif

static uintptr_t stub_of(const struct rebinding *rebinding)
{
    return (uintptr_t)rebind_stubs + (size_t)(rebinding - rebindings) * STUB_BYTES;
}

static const struct rebinding *rebinding_of_stub(uintptr_t stub)
{
    size_t index = (stub - (uintptr_t)rebind_stubs) / STUB_BYTES;
    return index < rebinding_count ? &rebindings[index] : NULL;
}

static const struct rebinding *rebinding_of_real(uintptr_t real)
{
    for (size_t i = 0; i < rebinding_count; i++)
        if ((uintptr_t)rebindings[i].real == real)
            return &rebindings[i];
    return NULL;
}

bool rebind_covers(const void *function)
{
    return rebinding_of_real((uintptr_t)function) != NULL;
}

static uintptr_t page_of(uintptr_t address)
{
    return address & -(uintptr_t)getpagesize();
}

/* What the loader has left the address's page with, or PROT_NONE if it is not this module's. */
static int protection_at(const struct dl_phdr_info *module, uintptr_t address)
{
    int protection = PROT_NONE;
    for (const ElfW(Phdr) *segment = module->dlpi_phdr;
         segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        uintptr_t start = module->dlpi_addr + segment->p_vaddr;
        uintptr_t end = start + segment->p_memsz;
        if (segment->p_type == PT_GNU_RELRO && address >= page_of(start) && address < page_of(end))
            return PROT_READ;
        if (segment->p_type == PT_LOAD && address >= start && address < end)
            protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                         (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return protection;
}

struct store {
    uintptr_t address;
    uintptr_t before;
    uintptr_t after;
};

/* Other threads may be reading the page, or running its code, so it only ever gains a right. */
static int store_in_module(struct dl_phdr_info *module, size_t size_bytes, void *pointer)
{
    (void)size_bytes;
    struct store *store = pointer;
    int protection = protection_at(module, store->address);
    if (protection == PROT_NONE)
        return 0;
    void *page = (void *)page_of(store->address);
    bool is_closed = !(protection & PROT_WRITE);
    if (is_closed && mprotect(page, 1, protection | PROT_WRITE) != 0)
        return -1;
    /* Releases the rebinding to whoever calls its stub. The program may have set the word itself.
     */
    atomic_compare_exchange_strong((_Atomic uintptr_t *)store->address, &store->before,
                                   store->after);
    if (is_closed)
        mprotect(page, 1, protection);
    return 1;
}

static void word_replace(const void *word, uintptr_t before, uintptr_t after)
{
    if (before != after &&
        dl_iterate_phdr(store_in_module, &(struct store){(uintptr_t)word, before, after}) != 1)
        has_failed = true;
}

void rebind_export(const struct link_map *module, const char *name, struct rebinding rebinding)
{
    const ElfW(Sym) *symbol = export_find_symbol(module, name);
    if (symbol == NULL)
        return;
    uintptr_t real = module->l_addr + symbol->st_value;
    const struct rebinding *known = rebinding_of_real(real) ?: rebinding_of_stub(real);
    if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC ||
        (known == NULL && rebinding_count == MAX_REBINDINGS)) {
        has_failed = true;
        return;
    }
    if (known == NULL) {
        rebinding.real = (__typeof__(rebinding.real))real;
        rebindings[rebinding_count] = rebinding;
        known = &rebindings[rebinding_count++];
    }
    word_replace(&symbol->st_value, symbol->st_value, stub_of(known) - module->l_addr);
}

struct relocations {
    const ElfW(Rela) * entries;
    size_t size_bytes;
};

struct imports {
    const ElfW(Sym) * symbols;
    const char *names;
    struct relocations data;
    struct relocations calls;
};

static struct imports imports_read(const struct link_map *module)
{
    struct imports imports = {0};
    for (const ElfW(Dyn) *entry = module->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_SYMTAB)
            imports.symbols = dynamic_address(module, entry);
        else if (entry->d_tag == DT_STRTAB)
            imports.names = dynamic_address(module, entry);
        else if (entry->d_tag == DT_RELA)
            imports.data.entries = dynamic_address(module, entry);
        else if (entry->d_tag == DT_RELASZ)
            imports.data.size_bytes = entry->d_un.d_val;
        else if (entry->d_tag == DT_JMPREL)
            imports.calls.entries = dynamic_address(module, entry);
        else if (entry->d_tag == DT_PLTRELSZ)
            imports.calls.size_bytes = entry->d_un.d_val;
    }
    return imports;
}

struct pass {
    const struct link_map *const *inner;
    const struct link_map *preload;
    const struct link_map *module;
    struct imports imports;
    bool is_inner;
};

/* What a module that came with the program gets for the name, behind Tacho's wrapper if there is
 * one. Its reference may not be bound yet, so that cannot tell. */
static const struct rebinding *rebinding_of_name(const struct pass *pass, const char *name)
{
    const struct link_map *module = pass->module;
    while (module->l_prev != NULL)
        module = module->l_prev;
    for (; module != NULL; module = module->l_next) {
        const ElfW(Sym) *symbol = module != pass->preload ? export_find_symbol(module, name) : NULL;
        if (symbol != NULL)
            return rebinding_of_stub(module->l_addr + symbol->st_value);
    }
    return NULL;
}

static void reference_turn(const struct pass *pass, const ElfW(Rela) * relocation)
{
    uint32_t type = ELF64_R_TYPE(relocation->r_info);
    uintptr_t address = pass->module->l_addr + relocation->r_offset;
    if ((type != RELOCATION_CALL && type != RELOCATION_ADDRESS && type != RELOCATION_POINTER) ||
        address % sizeof(uintptr_t) != 0)
        return;
    const ElfW(Sym) *symbol = &pass->imports.symbols[ELF64_R_SYM(relocation->r_info)];
    if (ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT)
        return;
    _Atomic uintptr_t *word = (_Atomic uintptr_t *)address;
    uintptr_t target = atomic_load_explicit(word, memory_order_relaxed);
    const struct rebinding *rebinding = rebinding_of_real(target);
    if (pass->is_inner && rebinding == NULL && type != RELOCATION_POINTER) {
        const struct rebinding *named =
            rebinding_of_name(pass, pass->imports.names + symbol->st_name);
        rebinding = named != NULL && named->is_outer_only ? named : NULL;
    }
    if (rebinding != NULL)
        word_replace((void *)word, target,
                     pass->is_inner && rebinding->is_outer_only ? (uintptr_t)rebinding->real
                                                                : stub_of(rebinding));
}

static void references_turn(const struct pass *pass, struct relocations relocations)
{
    size_t count = relocations.size_bytes / sizeof *relocations.entries;
    for (size_t i = 0; relocations.entries != NULL && i < count; i++)
        reference_turn(pass, &relocations.entries[i]);
}

/* The loader's lock keeps every module in place meanwhile. */
static int module_turn(struct dl_phdr_info *info, size_t size_bytes, void *pointer)
{
    (void)size_bytes;
    struct pass *pass = pointer;
    const ElfW(Phdr) *segment = info->dlpi_phdr;
    while (segment < info->dlpi_phdr + info->dlpi_phnum - 1 && segment->p_type != PT_LOAD)
        segment++;
    /* It is not found while another thread is still relocating it. */
    pass->module = module_of((void *)(info->dlpi_addr + segment->p_vaddr));
    has_failed |= pass->module == NULL;
    if (pass->module == NULL || pass->module == pass->preload ||
        pass->module == module_of(rebind_stubs))
        return 0;
    pass->is_inner = false;
    for (const struct link_map *const *inner = pass->inner; *inner != NULL; inner++)
        pass->is_inner |= *inner == pass->module;
    pass->imports = imports_read(pass->module);
    references_turn(pass, pass->imports.data);
    references_turn(pass, pass->imports.calls);
    return 0;
}

bool rebind_finish(const struct link_map *const *inner, const struct link_map *preload)
{
    dl_iterate_phdr(module_turn, &(struct pass){.inner = inner, .preload = preload});
    return !has_failed;
}
