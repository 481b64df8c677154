/* A skeleton names its .dwo file, and shares an id with the unit in it. The id decides, so the
 * search may try any number of places. */
#include "tool/symbols/split_search.h"

#include "tool/symbols/debug_path.h"

#include <dwarf.h>
#include <stdlib.h>
#include <sys/stat.h>

enum {
    NS_PER_SECOND = 1000000000
};

struct split_search {
    char *module_path;
    char *dwarf_path;
    uint64_t linked_unix_ns; /* when the file with the skeletons was written; 0 if unknown */
    const struct symbol_table *symbols;
    struct unread *unread;
    /* These are NULL until the first search. */
    GPtrArray *homes;   /* where the module and its debug file are */
    GPtrArray *folders; /* the debug folders */
    GPtrArray *packages;
};

struct split_search *split_search_new(const char *module_path, const struct elf_file *file,
                                      const struct symbol_table *symbols, struct unread *unread)
{
    struct split_search *search = g_new(struct split_search, 1);
    *search = (struct split_search){.module_path = g_strdup(module_path),
                                    .dwarf_path = g_strdup(file->path ?: module_path),
                                    .linked_unix_ns = file->stamp.modified_unix_ns,
                                    .symbols = symbols,
                                    .unread = unread};
    return search;
}

void split_search_free(struct split_search *search)
{
    g_clear_pointer(&search->packages, g_ptr_array_unref);
    g_clear_pointer(&search->folders, g_ptr_array_unref);
    g_clear_pointer(&search->homes, g_ptr_array_unref);
    g_free(search->dwarf_path);
    g_free(search->module_path);
    g_free(search);
}

/* Where to look. */

/* Takes over `path`. */
static void paths_add(GPtrArray *paths, char *path)
{
    if (g_ptr_array_find_with_equal_func(paths, path, g_str_equal, NULL))
        g_free(path);
    else
        g_ptr_array_add(paths, path);
}

static void add_package_paths(struct split_search *search, const char *owner, GPtrArray *paths)
{
    size_t stem = strlen(owner) - (g_str_has_suffix(owner, ".debug") ? strlen(".debug") : 0);
    g_autofree char *path = g_strdup_printf("%.*s.dwp", (int)stem, owner);
    g_autofree char *home = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    paths_add(paths, g_strdup(path));
    paths_add(paths, g_strconcat(owner, ".dwp", NULL));
    paths_add(paths, g_build_filename(home, ".debug", name, NULL));
    for (guint i = 0; i < search->folders->len; i++) {
        const char *folder = search->folders->pdata[i];
        paths_add(paths, g_build_filename(folder, path, NULL));
        paths_add(paths, g_build_filename(folder, name, NULL));
    }
    paths_add(search->homes, g_steal_pointer(&home));
}

static void search_start(struct split_search *search)
{
    search->homes = g_ptr_array_new_with_free_func(g_free);
    search->folders = g_ptr_array_new_with_free_func(g_free);
    search->packages = g_ptr_array_new_with_free_func((GDestroyNotify)split_file_close);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_auto(GStrv) given = debug_path_list();
    for (char **entry = given; *entry; entry++)
        paths_add(g_str_has_suffix(*entry, ".dwp") ? paths : search->folders, g_strdup(*entry));
    paths_add(search->folders, g_strdup("/usr/lib/debug"));

    const char *owners[] = {search->module_path, search->dwarf_path};
    for (size_t i = 0; i < G_N_ELEMENTS(owners); i++) {
        g_autofree char *real = realpath(owners[i], NULL);
        add_package_paths(search, owners[i], paths);
        add_package_paths(search, real ?: owners[i], paths);
    }
    g_autofree char *name = g_path_get_basename(search->module_path);
    for (guint i = 0; i < search->homes->len; i++)
        paths_add(paths, g_strdup_printf("%s/%s.dwp", (char *)search->homes->pdata[i], name));
    for (guint i = 0; i < paths->len; i++) {
        struct split_file *package = split_file_open(paths->pdata[i], search->unread);
        if (package)
            g_ptr_array_add(search->packages, package);
    }
}

/* "a/b/c.dwo", "b/c.dwo" and "c.dwo" in each of `folders`. */
static void add_tails(GPtrArray *paths, const GPtrArray *folders, const char *path)
{
    for (guint i = 0; i < folders->len; i++)
        for (const char *tail = path; tail; tail = *tail ? strchr(tail + 1, '/') : NULL)
            paths_add(paths, g_build_filename(folders->pdata[i], tail, NULL));
}

/* `path` is where the compiler wrote the file. It is relative if the build hid its directory, and
 * the build's tree may have moved with the module somewhere inside it. */
static GPtrArray *other_dwo_paths(const struct split_search *search, const char *path,
                                  const char *name)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    add_tails(paths, search->homes, path);
    add_tails(paths, search->folders, path);
    for (guint i = 0; i < search->homes->len; i++) {
        g_autofree char *above = g_strdup(search->homes->pdata[i]);
        for (char *slash; (slash = strrchr(above, '/'));) {
            *slash = '\0';
            paths_add(paths, g_build_filename("/", above, path, NULL));
            paths_add(paths, g_build_filename("/", above, name, NULL));
        }
    }
    return paths;
}

/* The id is a hash of the unit's entries without the extents of their code, and LLVM's leaves out
 * lines too. It stays the same after many edits, so a unit must pass two more checks. */

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

struct size_check {
    const struct symbol_table *symbols;
    struct address_tables tables;
    bool failed;
};

static void check_size(void *state, uint64_t start, uint64_t end)
{
    struct size_check *check = state;
    const struct range *symbol = ranges_find(check->symbols->functions, start);
    check->failed |= symbol && symbol->start == start && symbol->end != end;
}

/* Compares functions with their symbols. */
static void check_sizes(struct size_check *check, Dwarf_Die *parent, int depth)
{
    enum {
        MAX_NAMESPACES = 16
    };
    Dwarf_Die child;
    if (depth == MAX_NAMESPACES || dwarf_child(parent, &child) != 0)
        return;
    for (Dwarf_Off last = 0; dwarf_dieoffset(&child) > last;) {
        if (dwarf_tag(&child) == DW_TAG_subprogram)
            code_ranges_read(&child, &check->tables, check_size, check);
        else if (dwarf_tag(&child) == DW_TAG_namespace)
            check_sizes(check, &child, depth + 1);
        last = dwarf_dieoffset(&child);
        if (dwarf_siblingof(&child, &child) != 0)
            break;
    }
}

static uint64_t unix_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

static bool was_edited_between(struct line_table *lines, uint64_t from_ns, uint64_t to_ns)
{
    for (uint64_t i = 0; lines && from_ns < to_ns && i < line_table_file_count(lines); i++) {
        const char *path = line_table_path(lines, i);
        struct stat source;
        if (path && path[0] == '/' && stat(path, &source) == 0 &&
            from_ns < unix_ns(source.st_mtim) && unix_ns(source.st_mtim) <= to_ns)
            return true;
    }
    return false;
}

static bool is_outdated(const struct split_search *search, const struct skeleton *skeleton,
                        const struct split_file *file, struct split_unit *unit)
{
    struct size_check check = {
        .symbols = search->symbols,
        .tables = address_tables_of_split(skeleton->die, skeleton->sections, &unit->sections)};
    check_sizes(&check, &unit->die, 0);
    if (check.failed || !search->linked_unix_ns)
        return check.failed;
    /* A .dwo file is normally older than the module, and a package newer. */
    uint64_t written_ns = unix_ns(split_file_time(file));
    return split_file_is_package(file)
               ? was_edited_between(skeleton->lines, written_ns, search->linked_unix_ns)
               : was_edited_between(skeleton->lines, search->linked_unix_ns, written_ns);
}

/* One search. */

struct attempt {
    struct split_search *search;
    const struct skeleton *skeleton;
    char *rejected; /* the first file that was there but did not serve */
};

static struct split_unit *try_file(struct attempt *attempt, struct split_file *file)
{
    const struct skeleton *skeleton = attempt->skeleton;
    struct address_tables tables = address_tables_of_unit(skeleton->die, skeleton->sections);
    uint64_t id = 0;
    dwarf_cu_info(skeleton->die->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL);
    struct split_unit *unit = split_file_read(file, id, tables.addresses);
    if (unit && !is_outdated(attempt->search, skeleton, file, unit))
        return unit;
    split_unit_free(unit);
    attempt->rejected = attempt->rejected ?: g_strdup(split_file_path(file));
    return NULL;
}

static struct split_unit *try_path(struct attempt *attempt, const char *path)
{
    struct split_file *file = split_file_open(path, attempt->search->unread);
    if (!file)
        return NULL;
    struct split_unit *unit = try_file(attempt, file);
    split_file_close(file);
    return unit;
}

static struct split_unit *try_all(struct attempt *attempt, const char *path, const char *name)
{
    const GPtrArray *packages = attempt->search->packages;
    struct split_unit *unit = NULL;
    for (guint i = 0; !unit && i < packages->len; i++)
        unit = try_file(attempt, packages->pdata[i]);
    g_autofree char *here = g_get_current_dir();
    g_autofree char *whole = g_build_filename(path[0] == '/' ? "" : here, path, NULL);
    if (unit || (unit = try_path(attempt, whole)))
        return unit;
    g_autoptr(GPtrArray) paths = other_dwo_paths(attempt->search, path, name);
    for (guint i = 0; !unit && i < paths->len; i++)
        unit = try_path(attempt, paths->pdata[i]);
    return unit;
}

static const char *dwo_name(Dwarf_Die *unit)
{
    return text_of(unit, DW_AT_dwo_name) ?: text_of(unit, DW_AT_GNU_dwo_name);
}

bool unit_is_skeleton(Dwarf_Die *unit)
{
    return dwo_name(unit);
}

struct split_unit *split_search_find(struct split_search *search, const struct skeleton *skeleton)
{
    if (!search->packages)
        search_start(search);
    const char *name = dwo_name(skeleton->die);
    const char *directory = name[0] == '/' ? NULL : text_of(skeleton->die, DW_AT_comp_dir);
    g_autofree char *path = g_build_filename(directory ?: "", name, NULL);
    struct attempt attempt = {search, skeleton, NULL};
    struct split_unit *unit = try_all(&attempt, path, name);
    g_autofree char *rejected = attempt.rejected;
    g_autofree char *shown = path[0] == '/' ? g_strdup(path) : g_path_get_basename(path);
    if (!unit && rejected)
        unread_note(search->unread, "its split DWARF in %s is of another build or damaged",
                    rejected);
    else if (!unit)
        unread_note(search->unread,
                    "its split DWARF is neither in %s nor in %s.dwp; put either in a folder of "
                    "TACHO_DEBUG_PATH",
                    shown, search->module_path);
    return unit;
}
