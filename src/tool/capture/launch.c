/* Finds and checks the program that `tacho run` or `tacho exec` starts, and builds the
 * environment that preloads Tacho into it. */
#include "tool/capture/launch.h"

#include <errno.h>
#include <gelf.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/format/region.h"
#include "common/region/directory.h"
#include "common/region/preload.h"

/* Finds the program that a command names, and checks that Tacho can be loaded into it. */

enum {
    MAX_INTERPRETERS = 4, /* the kernel's limit on scripts that interpret scripts */
    SCRIPT_LINE_BYTES = 256
};

struct binary {
    GElf_Ehdr header;
    char loader[PATH_MAX]; /* PT_INTERP, or empty */
};

static char *path_search(const char *name)
{
    const char *search_path = g_getenv("PATH");
    g_auto(GStrv) directories = g_strsplit(search_path ? search_path : "/bin:/usr/bin", ":", -1);
    g_autofree char *not_executable = NULL;
    for (char **directory = directories; *directory; directory++) {
        g_autofree char *path = g_build_filename(**directory ? *directory : ".", name, NULL);
        if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
            continue;
        if (access(path, X_OK) == 0)
            return g_steal_pointer(&path);
        if (!not_executable)
            not_executable = g_steal_pointer(&path);
    }
    return g_steal_pointer(&not_executable);
}

char *program_find(const char *name, GError **error)
{
    if (strchr(name, '/')) {
        if (access(name, F_OK) == 0 || errno == EACCES)
            return g_strdup(name);
        fail(error, "cannot run %s: %s; check the path", name, g_strerror(errno));
        return NULL;
    }
    char *path = path_search(name);
    if (path)
        return path;
    if (g_file_test(name, G_FILE_TEST_IS_REGULAR))
        fail(error, "%s: command not found in PATH; for the file here, write ./%s", name, name);
    else if (strchr(name, ' '))
        fail(error, "%s: command not found; leave out the quotes, or use sh -c", name);
    else
        fail(error, "%s: command not found; check its spelling, or give its path", name);
    return NULL;
}

/* False if the file is not ELF. */
static bool binary_read(GMappedFile *file, struct binary *binary)
{
    char *bytes = g_mapped_file_get_contents(file);
    size_t size_bytes = g_mapped_file_get_length(file);
    *binary = (struct binary){0};
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory(bytes, size_bytes);
    bool is_elf = gelf_getehdr(elf, &binary->header) != NULL;
    GElf_Phdr segment;
    for (int i = 0; is_elf && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_INTERP && segment.p_offset < size_bytes)
            memcpy(binary->loader, bytes + segment.p_offset,
                   MIN(MIN(segment.p_filesz, size_bytes - segment.p_offset), PATH_MAX - 1));
    elf_end(elf);
    return is_elf;
}

static bool is_same_file(const char *left, const char *right)
{
    struct stat a;
    struct stat b;
    return stat(left, &a) == 0 && stat(right, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

/* The name of this variable survives stripping, which symbols do not. */
static bool file_contains_recorder(GMappedFile *file)
{
    return memmem(g_mapped_file_get_contents(file), g_mapped_file_get_length(file),
                  RUN_DIRECTORY_VARIABLE, sizeof RUN_DIRECTORY_VARIABLE) != NULL;
}

static bool binary_check(const char *path, GMappedFile *file, const struct binary *binary,
                         enum program_need need, GError **error)
{
    g_autoptr(GMappedFile) own_file = g_mapped_file_new("/proc/self/exe", false, error);
    struct binary own;
    if (!own_file || !binary_read(own_file, &own))
        return false;
    if (binary->header.e_machine != own.header.e_machine ||
        binary->header.e_ident[EI_CLASS] != own.header.e_ident[EI_CLASS])
        return fail(error, "%s is built for another architecture; use a Tacho built for the same",
                    path);
    if (need == PROGRAM_PRELOADS && strstr(binary->loader, "ld-musl"))
        return fail(error, "%s uses musl, and Tacho needs glibc; build it against glibc", path);
    if (binary->loader[0] != '\0')
        return access(binary->loader, F_OK) == 0 ||
               fail(error, "%s needs the loader %s, which is missing; build it for this system",
                    path, binary->loader);
    if (need != PROGRAM_PRELOADS || is_same_file(path, own.loader) || file_contains_recorder(file))
        return true;
    return fail(error,
                "%s is statically linked, so Tacho cannot be preloaded into it; link it "
                "dynamically, or with -ltacho",
                path);
}

/* The loader ignores LD_PRELOAD in a program that gains privileges. */
static bool privileges_check(const char *path, const struct stat *status, GError **error)
{
    struct statvfs mount;
    if (statvfs(path, &mount) == 0 && (mount.f_flag & ST_NOSUID))
        return true;
    const char *privilege = NULL;
    if ((status->st_mode & S_ISUID) && status->st_uid != getuid())
        privilege = "is setuid";
    else if ((status->st_mode & S_ISGID) && status->st_gid != getgid())
        privilege = "is setgid";
    else if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
        privilege = "has file capabilities";
    return !privilege || fail(error,
                              "%s %s, so Tacho cannot be preloaded into it; record a plain copy "
                              "of it, or run tacho itself with those privileges",
                              path, privilege);
}

/* NULL unless the file starts with #! and a path. */
static char *script_interpreter(GMappedFile *file)
{
    g_autofree char *line = g_strndup(g_mapped_file_get_contents(file),
                                      MIN(g_mapped_file_get_length(file), SCRIPT_LINE_BYTES));
    if (!line || !g_str_has_prefix(line, "#!"))
        return NULL;
    const char *start = line + 2 + strspn(line + 2, " \t");
    size_t length = strcspn(start, " \t\n");
    return length > 0 ? g_strndup(start, length) : NULL;
}

static bool file_check(const char *path, int interpreters, enum program_need need, GError **error);

static bool script_check(const char *path, const char *interpreter, int interpreters,
                         enum program_need need, GError **error)
{
    if (g_str_has_suffix(interpreter, "\r"))
        return fail(error, "%s has Windows line ends; convert it with dos2unix", path);
    if (interpreters > MAX_INTERPRETERS)
        return fail(error, "%s is a script too; name a binary after #!", path);
    if (file_check(interpreter, interpreters + 1, need, error))
        return true;
    if (interpreters == 0)
        g_prefix_error(error, "the interpreter of %s: ", path);
    return false;
}

static bool file_check(const char *path, int interpreters, enum program_need need, GError **error)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return fail(error, "cannot run %s: %s; check the path", path, g_strerror(errno));
    if (!S_ISREG(status.st_mode))
        return fail(error, "%s is %s; give the path of a program", path,
                    S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
    if (access(path, X_OK) != 0)
        return fail(error, "%s is not executable; allow it with chmod +x", path);

    /* A program can be executable and yet unreadable. */
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, NULL);
    g_autofree char *interpreter = file ? script_interpreter(file) : NULL;
    if (interpreter)
        return script_check(path, interpreter, interpreters, need, error);
    struct binary binary;
    return (need == PROGRAM_RUNS || privileges_check(path, &status, error)) &&
           (!file || !binary_read(file, &binary) || binary_check(path, file, &binary, need, error));
}

bool program_check(const char *path, enum program_need need, GError **error)
{
    return file_check(path, 0, need, error);
}

static bool file_has_text(GMappedFile *file, const char *text)
{
    return memmem(g_mapped_file_get_contents(file), g_mapped_file_get_length(file), text,
                  strlen(text)) != NULL;
}

static bool has_foreign_loader(const char *path, int interpreters)
{
    bool is_readable = g_file_test(path, G_FILE_TEST_IS_REGULAR) && access(path, X_OK) == 0;
    g_autoptr(GMappedFile) file = is_readable ? g_mapped_file_new(path, false, NULL) : NULL;
    g_autofree char *interpreter = file ? script_interpreter(file) : NULL;
    if (interpreter)
        return interpreters <= MAX_INTERPRETERS &&
               has_foreign_loader(interpreter, interpreters + 1);
    struct binary binary;
    if (!file || !binary_read(file, &binary))
        return false;
    g_autoptr(GMappedFile) loader = g_mapped_file_new(binary.loader, false, NULL);
    /* Some distributions add the version to an older loader, which still refuses the library with
     * these words. See cmake/RefuseOldGlibc.cmake. */
    return loader &&
           (binary.header.e_ident[EI_CLASS] != ELFCLASS64 || !file_has_text(loader, "GLIBC_2.35") ||
            file_has_text(loader, "ELF load command alignment not page-aligned"));
}

bool program_has_foreign_loader(const char *path)
{
    return has_foreign_loader(path, 0);
}

/* The environment that loads Tacho into a program and its descendants. */

/* LD_PRELOAD splits at the first two and expands the third, and has no way to quote them. */
#define PRELOAD_SPECIALS " :$"

/* A link to `directory` that LD_PRELOAD can name. It is never removed, because a process that
 * outlives the run still passes it on to the programs that it starts. */
static char *plain_link_make(const char *directory, GError **error)
{
    char parent[PATH_MAX];
    if (directory_prepare(parent, sizeof parent) && !strpbrk(parent, PRELOAD_SPECIALS)) {
        g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, directory, -1);
        g_autofree char *link = g_strdup_printf("%s/tacho-lib-%.16s", parent, digest);
        bool exists = symlink(directory, link) == 0 || errno == EEXIST;
        g_autofree char *target = exists ? g_file_read_link(link, NULL) : NULL;
        if (g_strcmp0(target, directory) == 0)
            return g_steal_pointer(&link);
    }
    fail(error,
         "cannot preload from %s, nor through a link in %s; install Tacho, or set TACHO_DIR, at a "
         "path without spaces, colons or dollar signs",
         directory, parent);
    return NULL;
}

static char *library_directory(GError **error)
{
    g_autofree char *command = g_file_read_link("/proc/self/exe", error);
    return command ? g_canonicalize_filename("../../lib", command) : NULL;
}

bool command_is_alone(void)
{
    if (getauxval(AT_BASE) != 0) /* it has a loader, so it is the installed one */
        return false;
    g_autofree char *directory = library_directory(NULL);
    g_autofree char *path = directory ? g_strconcat(directory, PRELOAD_LIBRARY, NULL) : NULL;
    return path && access(path, R_OK) != 0;
}

static char *preload_find(GError **error)
{
    g_autofree char *directory = library_directory(error);
    if (!directory)
        return NULL;
    g_autofree char *path = g_strconcat(directory, PRELOAD_LIBRARY, NULL);
    if (access(path, R_OK) != 0) {
        fail(error, "cannot read %s: %s; install Tacho again, with bin/ and lib/ side by side",
             path, g_strerror(errno));
        return NULL;
    }
    if (!strpbrk(path, PRELOAD_SPECIALS))
        return g_strconcat(directory, PRELOAD_SHIM, NULL);
    g_autofree char *link = plain_link_make(directory, error);
    return link ? g_strconcat(link, PRELOAD_SHIM, NULL) : NULL;
}

static char **list_append(char **environment, const char *name, const char *item)
{
    const char *old = g_environ_getenv(environment, name);
    g_autofree char *list = old && *old ? g_strjoin(":", old, item, NULL) : g_strdup(item);
    return g_environ_setenv(environment, name, list, true);
}

bool settings_gather(struct settings *settings, const GPtrArray *texts, GError **error)
{
    char problem[SETTINGS_ERROR_BYTES];
    const char *inherited = g_getenv("TACHO");
    if (inherited && !settings_parse(settings, inherited, problem))
        return fail(error, "in the variable TACHO: %s", problem);
    settings->on = true;
    for (size_t i = 0; i < texts->len; i++)
        if (!settings_parse(settings, texts->pdata[i], problem))
            return fail(error, "%s", problem);
    return settings->on ||
           fail(error, "with 'off' there is nothing to record; for zones alone, write rate=off");
}

char **environment_with_settings(const struct settings *settings)
{
    char text[REGION_SETTINGS_BYTES];
    settings_format(settings, text, sizeof text);
    /* These are the defaults, and a library that is linked into the program may not know them. */
    g_autoptr(GString) given = g_string_new(text);
    g_string_replace(given, ",wall=auto", "", 1);
    g_string_replace(given, ",service=auto", "", 1);
    return g_environ_setenv(g_get_environ(), "TACHO", given->str, true);
}

char **environment_build(const struct settings *settings, GError **error)
{
    g_autofree char *preload = preload_find(error);
    if (!preload)
        return NULL;
    char **environment = list_append(environment_with_settings(settings), "LD_PRELOAD", preload);
    /* AddressSanitizer otherwise refuses to start behind any preloaded library. */
    return list_append(environment, "ASAN_OPTIONS", "verify_asan_link_order=0");
}
