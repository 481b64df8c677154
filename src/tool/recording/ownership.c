#include "tool/recording/ownership.h"

#include <string.h>

/* clang-format off */
static const char *const RUNTIME_MODULES[] = {
    "libc.so", "libc-2.", "libm.so", "libpthread", "librt.so", "libdl.so", "ld-linux", "ld-musl",
    "ld-2.", "libstdc++", "libc++", "libgcc_s", "libatomic.", "libunwind", "libgomp.", "libomp.",
    "libtbb", "libstd-", "libabsl_", "libboost_", "libjemalloc", "libtcmalloc", "libmimalloc",
    "libtacho", NULL};

static const char *const RUNTIME_PREFIXES[] = {
    "std::", "__gnu_cxx::", "__cxxabiv1::", "__gthread_", "__cxa_", "__libcpp_", "_Unwind_",
    "absl::", "AbslInternal", "boost::", "tokio::", "mio::", "parking_lot::", "parking_lot_core::",
    "lock_api::", "crossbeam::", "crossbeam_", "rayon::", "rayon_core::", "futures_",
    "hashbrown::", "__rust", "__rdl_", "__libc_", "__GI_", "__pthread_", "__futex_", "__lll_",
    "_IO_", "__wrap_", "tacho_", "tacho::", NULL};

static const char *const RUNTIME_NAMES[] = {
    "syscall", "_start", "start_thread", "clone", "clone3", "__clone", "__clone3",
    "execute_native_thread_routine",
    /* In a static program, only their names tell that these waits are the C library's. */
    "pthread_mutex_lock", "pthread_rwlock_rdlock", "pthread_rwlock_wrlock", "pthread_cond_wait",
    "pthread_cond_timedwait", "pthread_cond_clockwait", "pthread_join", "sem_wait", "sleep",
    "usleep", "nanosleep", "clock_nanosleep", "epoll_wait", "poll", "accept", "read", "write",
    "recv", "send", "fsync", "fdatasync", NULL};

static const char *const RUNTIME_PATHS[] = {
    "/include/c++/", "/lib/gcc/", "/lib/clang/", "/rustc/", "/rustc-", "/rust/deps/",
    "library/std/src/", "library/core/src/", "library/alloc/src/", "/include/tacho/", NULL};

static const char *const DEPENDENCY_PATHS[] = {
    "/usr/include/", "/usr/local/include/", "cargo/registry/", "/registry/src/",
    "cargo/git/checkouts/", NULL};
/* clang-format on */

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes && !g_str_has_prefix(text, *prefixes))
        prefixes++;
    return *prefixes;
}

static bool contains_any(const char *text, const char *const *pieces)
{
    while (text && *pieces && !strstr(text, *pieces))
        pieces++;
    return text && *pieces;
}

bool frame_is_in_system(const struct frame *frame)
{
    const struct module *module = frame->function->module;
    return module && !module->language &&
           (g_str_has_prefix(module->name, "libc.so") ||
            g_str_has_prefix(module->name, "libtacho") || strstr(module->name, "vdso"));
}

/* A C++ program may have a namespace `core` too, but seldom a lower-case one inside it. */
static bool is_in_rust_core(const char *name, const char *file)
{
    if (!g_str_has_prefix(name, "core::") && !g_str_has_prefix(name, "alloc::"))
        return false;
    const char *inner = strchr(name, ':') + 2;
    return file ? g_str_has_suffix(file, ".rs") : g_ascii_islower(*inner) && strstr(inner, "::");
}

static bool is_in_runtime_module(const struct frame *frame)
{
    const struct module *module = frame->function->module;
    return frame_is_in_system(frame) ||
           (module && (module->origin == FILE_OF_STANDARD_LIBRARY ||
                       starts_with_any(module->name, RUNTIME_MODULES)));
}

static bool is_in_runtime(const struct frame *frame)
{
    const struct function *function = frame->function;
    if (function_is_interpreted(function))
        return function->module->origin == FILE_OF_STANDARD_LIBRARY;
    /* A Rust method is "<Type as Trait>::name". */
    const char *name = function->name + strspn(function->name, "<&");
    return is_in_runtime_module(frame) || starts_with_any(name, RUNTIME_PREFIXES) ||
           g_strv_contains(RUNTIME_NAMES, name) || is_in_rust_core(name, frame->file) ||
           contains_any(frame->file, RUNTIME_PATHS);
}

static bool is_in_package(const struct function *function)
{
    return function->module && function->module->origin == FILE_OF_PACKAGE;
}

bool function_is_entry(const struct function *function)
{
    return function->kind != FUNCTION_NATIVE || g_str_equal(function->name, "main") ||
           g_str_equal(function->name, "<module>") ||
           is_in_runtime(&(struct frame){.function = function, .file = function->file});
}

enum ownership frame_ownership(const struct frame *frame)
{
    const struct function *function = frame->function;
    if (function->kind != FUNCTION_NATIVE)
        return OWNER_NONE;
    if (is_in_runtime(frame))
        return OWNER_RUNTIME;
    if (is_in_package(function))
        return OWNER_DEPENDENCY;
    if (function_is_interpreted(function))
        return OWNER_USER;
    /* A bare `main` may be the only symbol that is left, and says less than an address does. */
    if (contains_any(frame->file, DEPENDENCY_PATHS) ||
        (!frame->file && g_str_equal(function->name, "main")))
        return OWNER_DEPENDENCY;
    return function->is_named ? OWNER_USER : OWNER_USER_UNNAMED;
}

/* A runtime's macro, or a stray instruction of an inlined call, has the runtime's line although it
 * lies directly in the user's function. */
static bool only_borrows_line(const struct frame *frame)
{
    return frame->inline_depth == 0 && frame->function->name[0] != '<' &&
           !is_in_runtime(&(struct frame){.function = frame->function}) &&
           !is_in_rust_core(frame->function->name, frame->file);
}

enum ownership frame_source_ownership(const struct frame *frame)
{
    const struct function *function = frame->function;
    if (function->kind != FUNCTION_NATIVE || function_is_interpreted(function) ||
        is_in_package(function) || is_in_runtime_module(frame))
        return frame_ownership(frame);
    if (function->module && g_str_equal(function->module->name, "[kernel]"))
        return OWNER_NONE;
    if (!frame->file || frame->file[0] != '/')
        return frame_ownership(frame);
    if (contains_any(frame->file, RUNTIME_PATHS))
        return only_borrows_line(frame) ? OWNER_USER : OWNER_RUNTIME;
    return contains_any(frame->file, DEPENDENCY_PATHS) ? OWNER_DEPENDENCY : OWNER_USER;
}

enum ownership function_source_ownership(const struct function *function)
{
    return frame_source_ownership(&(struct frame){.function = function, .file = function->file});
}

const struct stack *stack_prefer_interpreted(const struct stack *chosen)
{
    if (!chosen || chosen->frame->file)
        return chosen;
    const struct stack *nearest = NULL;
    for (const struct stack *at = chosen; at; at = at->caller) {
        const struct function *function = at->frame->function;
        if (!function_is_interpreted(function))
            continue;
        if (function->module->origin == FILE_OF_USER)
            return at;
        nearest = nearest ?: at;
    }
    /* A library's line says more than an address in its extension module. */
    bool is_address =
        !chosen->frame->function->is_named && frame_ownership(chosen->frame) != OWNER_USER_UNNAMED;
    return nearest && is_address ? nearest : chosen;
}
