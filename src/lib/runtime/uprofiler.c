/* uprofiler's function table and threads. Its events are in lib/api/uprofiler.c. */
#include "lib/core/exports.h"

#include <tacho/control.h>
#include <tacho/threads.h>
#include <tacho/uprofiler.h>

#include <dlfcn.h>
#include <string.h>

static int module_is_older_gecko(struct dl_phdr_info *info, size_t size, void *state)
{
    (void)size, (void)state;
    const struct link_map *module = module_of(info->dlpi_phdr);
    return module != NULL && export_find_in(module, "uprofiler_get") != NULL &&
           export_find_in(module, "uprofiler_feature_active") == NULL;
}

/* The table does not carry its size, so this goes by the variable that holds it if that is
 * exported, and by the Gecko whose uprofiler_get() the client was built to reach. */
static bool table_has_last_member(const struct UprofilerFuncPtrs *functions)
{
    Dl_info found;
    const ElfW(Sym) *symbol = NULL;
    if (dladdr1(functions, &found, (void **)&symbol, RTLD_DL_SYMENT) != 0 && symbol != NULL &&
        (uintptr_t)(functions + 1) > (uintptr_t)found.dli_saddr + symbol->st_size)
        return false;
    return dl_iterate_phdr(module_is_older_gecko, NULL) == 0;
}

bool uprofiler_get(struct UprofilerFuncPtrs *functions)
{
    if (functions == NULL)
        return false;
    const struct UprofilerFuncPtrs table = {
        .register_thread = uprofiler_register_thread,
        .unregister_thread = uprofiler_unregister_thread,
        .simple_event_marker = uprofiler_simple_event_marker,
        .simple_event_marker_capture_stack = uprofiler_simple_event_marker_capture_stack,
        .simple_event_marker_with_stack = uprofiler_simple_event_marker_with_stack,
        .backtrace_into_buffer = uprofiler_backtrace_into_buffer,
        .native_backtrace = uprofiler_native_backtrace,
        .is_active = uprofiler_is_active,
        .feature_active = uprofiler_feature_active,
    };
    memcpy(functions, &table,
           table_has_last_member(functions) ? sizeof table
                                            : offsetof(struct UprofilerFuncPtrs, feature_active));
    return true;
}

void uprofiler_register_thread(const char *name, void *stack_top)
{
    (void)stack_top;
    tacho_thread_register(name);
}

void uprofiler_unregister_thread(void)
{
    tacho_thread_unregister();
}

bool uprofiler_is_active(void)
{
    return tacho_is_active();
}
