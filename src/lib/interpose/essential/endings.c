/* Marks exec and _exit, which run no exit handler and would otherwise look like a crash. */
#include "lib/interpose/essential/address_limit.h"
#include "lib/interpose/essential/preload_list.h"
#include "lib/interpose/essential/wrap.h"

#include <alloca.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

REAL(_exit)
REAL(execve)
REAL(execvpe)
REAL(execveat)
REAL(fexecve)

/* Each forked child would otherwise look these up for itself, at a page fault for every table. */
__attribute__((constructor)) static void endings_find(void)
{
    real__exit();
    real_execve();
}

WRAPPER void _exit(int status)
{
    tacho_runtime_hooks_.announce_end(ENDING_EXIT, status & 0xff);
    real__exit()(status);
    __builtin_unreachable();
}

WRAPPER void _Exit(int status)
{
    _exit(status);
}

static void exec_begin(void)
{
    tacho_runtime_hooks_.announce_end(ENDING_EXEC, -1);
    address_limit_restore();
    tacho_runtime_hooks_.mask_reveal();
}

static int exec_failed(int result)
{
    tacho_runtime_hooks_.mask_conceal();
    tacho_runtime_hooks_.announce_end(ENDING_NONE, -1);
    return result;
}

WRAPPER int execve(const char *path, char *const argv[], char *const envp[])
{
    PRELOAD_LIST_PRUNE(envp);
    exec_begin();
    return exec_failed(real_execve()(path, argv, envp));
}

WRAPPER int execvpe(const char *file, char *const argv[], char *const envp[])
{
    PRELOAD_LIST_PRUNE(envp);
    exec_begin();
    return exec_failed(real_execvpe()(file, argv, envp));
}

WRAPPER int execveat(int directory, const char *path, char *const argv[], char *const envp[],
                     int flags)
{
    PRELOAD_LIST_PRUNE(envp);
    exec_begin();
    return exec_failed(real_execveat()(directory, path, argv, envp, flags));
}

WRAPPER int fexecve(int descriptor, char *const argv[], char *const envp[])
{
    PRELOAD_LIST_PRUNE(envp);
    exec_begin();
    return exec_failed(real_fexecve()(descriptor, argv, envp));
}

/* libc's other forms reach execve by an inner call, so each needs a wrapper of its own. */

WRAPPER int execv(const char *path, char *const argv[])
{
    return execve(path, argv, environ);
}

WRAPPER int execvp(const char *file, char *const argv[])
{
    return execvpe(file, argv, environ);
}

typedef int exec_function(const char *, char *const[], char *const[]);

static int exec_list(exec_function *exec, const char *path, const char *first, va_list rest,
                     bool has_environment)
{
    va_list counting;
    va_copy(counting, rest);
    size_t count = 1;
    for (const char *argument = first; argument != NULL; argument = va_arg(counting, char *))
        count++;
    va_end(counting);

    char **argv = alloca(count * sizeof *argv);
    argv[0] = (char *)first;
    for (size_t i = 1; i < count; i++)
        argv[i] = va_arg(rest, char *);
    return exec(path, argv, has_environment ? va_arg(rest, char **) : environ);
}

#define WRAP_EXEC_LIST(name, exec, has_environment)                       \
    WRAPPER int name(const char *path, const char *first, ...)            \
    {                                                                     \
        va_list rest;                                                     \
        va_start(rest, first);                                            \
        int result = exec_list(exec, path, first, rest, has_environment); \
        va_end(rest);                                                     \
        return result;                                                    \
    }

WRAP_EXEC_LIST(execl, execve, false)
WRAP_EXEC_LIST(execle, execve, true)
WRAP_EXEC_LIST(execlp, execvpe, false)
