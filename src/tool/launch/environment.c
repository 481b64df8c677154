#include "tool/launch/environment.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "common/format/region.h"
#include "common/region/directory.h"
#include "common/region/preload.h"

/* LD_PRELOAD splits at the first two and expands the third, and has no way to quote them. */
#define PRELOAD_SPECIALS " :$"

enum {
    LONG_PATH_BYTES = PATH_MAX + 64 /* a path and one of the names that are added here */
};

static bool link_read(const char *link, char target[PATH_MAX])
{
    ssize_t length = readlink(link, target, PATH_MAX - 1);
    target[length > 0 ? length : 0] = '\0';
    return length > 0;
}

/* FNV-1a. */
static uint64_t text_hash(const char *text)
{
    uint64_t hash = UINT64_C(14695981039346656037);
    for (; *text != '\0'; text++)
        hash = (hash ^ (unsigned char)*text) * UINT64_C(1099511628211);
    return hash;
}

/* A link to `directory` that LD_PRELOAD can name. It is never removed, because a process that
 * outlives the run still passes it on to the programs that it starts. */
static bool plain_link_make(const char *directory, char link[LONG_PATH_BYTES],
                            struct problem *problem)
{
    char parent[PATH_MAX];
    char target[PATH_MAX];
    if (directory_prepare(parent, sizeof parent) && !strpbrk(parent, PRELOAD_SPECIALS)) {
        (void)snprintf(link, LONG_PATH_BYTES, "%s/tacho-lib-%016" PRIx64, parent,
                       text_hash(directory));
        if ((symlink(directory, link) == 0 || errno == EEXIST) && link_read(link, target) &&
            strcmp(target, directory) == 0)
            return true;
    }
    return problem_set(problem,
                       "cannot preload from %s, nor through a link in %s; install Tacho, or set "
                       "TACHO_DIR, at a path without spaces, colons or dollar signs",
                       directory, parent);
}

static bool library_directory_find(char directory[LONG_PATH_BYTES], struct problem *problem)
{
    char command[PATH_MAX];
    if (!link_read("/proc/self/exe", command))
        return problem_set(problem, "cannot read /proc/self/exe: %s; mount /proc", strerror(errno));
    const char *prefix = dirname(dirname(command));
    (void)snprintf(directory, LONG_PATH_BYTES, "%s/lib", strcmp(prefix, "/") != 0 ? prefix : "");
    return true;
}

static bool library_check(const char *directory, struct problem *problem)
{
    char path[LONG_PATH_BYTES + sizeof PRELOAD_LIBRARY];
    (void)snprintf(path, sizeof path, "%s" PRELOAD_LIBRARY, directory);
    return access(path, R_OK) == 0 ||
           problem_set(problem,
                       "cannot read %s: %s; install Tacho again, with bin/ and lib/ side by side",
                       path, strerror(errno));
}

bool command_is_alone(void)
{
    char directory[LONG_PATH_BYTES];
    /* One that has a loader is the installed one. */
    return getauxval(AT_BASE) == 0 && library_directory_find(directory, NULL) &&
           !library_check(directory, NULL);
}

/* `list`, which may be NULL, goes in front of the value. */
static bool variables_add(struct variables *variables, const char *name, const char *list,
                          const char *value, struct problem *problem)
{
    bool has_list = list && *list;
    char *joined;
    if (asprintf(&joined, "%s%s%s", has_list ? list : "", has_list ? ":" : "", value) < 0)
        return problem_set(problem, "cannot set %s: %s", name, strerror(errno));
    variables->items[variables->count].name = name;
    variables->items[variables->count++].value = joined;
    return true;
}

static bool variables_add_preload(struct variables *variables, struct problem *problem)
{
    char directory[LONG_PATH_BYTES];
    char link[LONG_PATH_BYTES];
    if (!library_directory_find(directory, problem) || !library_check(directory, problem))
        return false;
    bool is_plain = !strpbrk(directory, PRELOAD_SPECIALS);
    if (!is_plain && !plain_link_make(directory, link, problem))
        return false;
    char shim[LONG_PATH_BYTES + sizeof PRELOAD_SHIM];
    (void)snprintf(shim, sizeof shim, "%s" PRELOAD_SHIM, is_plain ? directory : link);
    /* AddressSanitizer otherwise refuses to start behind any preloaded library. */
    return variables_add(variables, "LD_PRELOAD", getenv("LD_PRELOAD"), shim, problem) &&
           variables_add(variables, "ASAN_OPTIONS", getenv("ASAN_OPTIONS"),
                         "verify_asan_link_order=0", problem);
}

bool variables_make(struct variables *variables, const struct settings *settings, bool preloads,
                    struct problem *problem)
{
    char text[REGION_SETTINGS_BYTES];
    settings_format(settings, text, sizeof text);
    variables->count = 0;
    if (variables_add(variables, "TACHO", NULL, text, problem) &&
        (!preloads || variables_add_preload(variables, problem)))
        return true;
    variables_free(variables);
    return false;
}

void variables_free(struct variables *variables)
{
    while (variables->count > 0)
        free(variables->items[--variables->count].value);
}

bool settings_gather(struct settings *settings, char *const *texts, size_t text_count,
                     struct problem *problem)
{
    char error[SETTINGS_ERROR_BYTES];
    const char *inherited = getenv("TACHO");
    if (inherited && !settings_parse(settings, inherited, error))
        return problem_set(problem, "in the variable TACHO: %s", error);
    settings->on = true;
    for (size_t i = 0; i < text_count; i++)
        if (!settings_parse(settings, texts[i], error))
            return problem_set(problem, "%s", error);
    return settings->on ||
           problem_set(problem,
                       "with 'off' there is nothing to record; for zones alone, write rate=off");
}
