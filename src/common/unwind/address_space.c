/* Turns a row of unwind data into a rule, and fills the cache with it. Runs in signal handlers. */
#include "common/unwind/address_space.h"

#include "common/unwind/cfi.h"
#include "common/unwind/registers.h"

static bool slot_pack(const struct cfi_row *row, enum cfi_column column, uint8_t *slot)
{
    struct cfi_place place = row->columns[column];
    *slot = place.kind == CFI_AT_OFFSET ? (uint8_t)(place.value / -8) : 0;
    return place.kind == CFI_UNCHANGED || (*slot != 0 && *slot * -8 == place.value &&
                                           row->cfa.value + place.value >= -RED_ZONE_BYTES);
}

static struct unwind_rule rule_pack(const struct cfi_row *row)
{
    const struct cfi_place *columns = row->columns;
    if (columns[CFI_RETURN].kind == CFI_UNDEFINED)
        return (struct unwind_rule){.kind = RULE_ROOT};

    struct unwind_rule rule = {.kind = row->cfa.number == ARCH_SP ? RULE_FROM_SP : RULE_FROM_FP,
                               .cfa_bytes = (uint32_t)row->cfa.value};
    bool fits = row->cfa.kind == CFI_IS_REGISTER && row->cfa.value > 0 &&
                (row->cfa.number == ARCH_SP || row->cfa.number == ARCH_FP) &&
                columns[CFI_SP].kind == CFI_UNCHANGED &&
                columns[CFI_RETURN].kind == CFI_AT_OFFSET &&
                slot_pack(row, CFI_RETURN, &rule.return_slot) &&
                (!ARCH_RETURN_SLOT || rule.return_slot == ARCH_RETURN_SLOT) &&
                slot_pack(row, CFI_FP, &rule.fp_slot) && slot_pack(row, CFI_BASE, &rule.base_slot);
    return fits ? rule : (struct unwind_rule){.kind = RULE_INTERPRET};
}

/* Known by its code, because arm64's has no unwind data. */
static bool is_sigreturn(const struct elf_image *image, uintptr_t address)
{
    struct dwarf_cursor code =
        image_bytes(image, address - image->bias, sizeof ARCH_SIGRETURN, PF_R | PF_X);
    for (size_t i = 0; i < sizeof ARCH_SIGRETURN; i++) {
        if (dwarf_byte(&code) != ARCH_SIGRETURN[i])
            return false;
    }
    return true;
}

/* Not inlined, so that its stack is not in use while a module is named. */
__attribute__((noinline)) static struct unwind_rule
rule_derive(const struct address_space *space, const struct elf_image *image, uintptr_t pc)
{
    struct eh_function function;
    struct cfi_row row;
    if (pc + 1 == space->fiber_exit)
        return (struct unwind_rule){.kind = RULE_ROOT};
    if (is_sigreturn(image, pc + 1))
        return (struct unwind_rule){.kind = RULE_SIGNAL};
    if (!space_function(space, image, pc, &function) || !cfi_row_find(&function, pc, &row))
        return space->fallback_rule(image, pc);
    return function.is_signal_frame ? (struct unwind_rule){.kind = RULE_INTERPRET}
                                    : rule_pack(&row);
}

static bool lookup_cached(const struct lookup *lookup, uintptr_t pc, struct code_point *point)
{
    return pc - lookup->start < lookup->size_bytes &&
           rule_cache_get(lookup->space->rules, rule_cache_key(lookup->module, pc - lookup->bias),
                          point);
}

struct code_point lookup_find(struct lookup *lookup, uintptr_t pc)
{
    struct address_space *space = lookup->space;
    struct code_point point;
    struct elf_image image;
    if (lookup_cached(lookup, pc, &point))
        return point;
    if (!space->find_image(space, pc, &image))
        return (struct code_point){frame_make(FRAME_MODULE_NONE, pc), {.kind = RULE_MISSING}};

    uint32_t module =
        pc - lookup->start < lookup->size_bytes ? lookup->module : space->module_id(&image);
    if (module == FRAME_MODULE_NONE)
        return (struct code_point){frame_make(module, pc), rule_derive(space, &image, pc)};

    uintptr_t bias = image.bias;
    if (!image.is_permanent) {
        *lookup = (struct lookup){image.start, image.end - image.start, bias, module, space};
        if (lookup_cached(lookup, pc, &point))
            return point;
    }

    point.rule = rule_derive(space, &image, pc);
    /* Where nothing made a call, the byte before the return address is another function's. */
    bool was_called = pc + 1 != space->fiber_exit && point.rule.kind != RULE_SIGNAL;
    point.frame = frame_make(module, pc - bias + !was_called);
    if (!image.mirror || !image.mirror->has_failed)
        rule_cache_put(space->rules, image.is_permanent ? pc : rule_cache_key(module, pc - bias),
                       point);
    return point;
}
