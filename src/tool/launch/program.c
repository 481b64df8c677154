#include "tool/launch/program.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/format/region.h"
#include "common/region/directory.h"

enum {
    MAX_INTERPRETERS = 4, /* the kernel's limit on scripts that interpret scripts */
    SCRIPT_LINE_BYTES = 256
};

static bool is_regular(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

/* Takes the first file that is executable, else the first. */
static bool path_search(const char *name, char found[PATH_MAX])
{
    found[0] = '\0';
    const char *search_path = getenv("PATH");
    const char *next = search_path ? search_path : "/bin:/usr/bin";
    for (bool has_more = true; has_more;) {
        const char *at = next;
        const char *end = strchrnul(at, ':');
        has_more = *end != '\0';
        next = end + 1;
        char path[PATH_MAX];
        const char *joint = end == at ? "./" : end[-1] == '/' ? "" : "/";
        int length = snprintf(path, sizeof path, "%.*s%s%s", (int)(end - at), at, joint, name);
        if (length >= PATH_MAX || !is_regular(path))
            continue;
        bool is_executable = access(path, X_OK) == 0;
        if (is_executable || found[0] == '\0')
            memcpy(found, path, (size_t)length + 1);
        if (is_executable)
            break;
    }
    return found[0] != '\0';
}

bool program_find(const char *name, char path[PATH_MAX], struct problem *problem)
{
    if (strchr(name, '/')) {
        (void)snprintf(path, PATH_MAX, "%s", name);
        return access(name, F_OK) == 0 || errno == EACCES ||
               problem_set(problem, "cannot run %s: %s; check the path", name, strerror(errno));
    }
    if (path_search(name, path))
        return true;
    if (is_regular(name))
        return problem_set(problem, "%s: command not found in PATH; for the file here, write ./%s",
                           name, name);
    if (strchr(name, ' '))
        return problem_set(problem, "%s: command not found; leave out the quotes, or use sh -c",
                           name);
    return problem_set(problem, "%s: command not found; check its spelling, or give its path",
                       name);
}

/* Empty if the file cannot be read. */
struct mapped_file {
    char *bytes;
    size_t size_bytes;
};

static struct mapped_file file_map(const char *path)
{
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return (struct mapped_file){0};
    size_t size_bytes = fstat(descriptor, &status) == 0 ? (size_t)status.st_size : 0;
    void *bytes = mmap(NULL, size_bytes, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    return bytes != MAP_FAILED ? (struct mapped_file){bytes, size_bytes} : (struct mapped_file){0};
}

static void file_unmap(struct mapped_file *file)
{
    if (file->bytes)
        munmap(file->bytes, file->size_bytes);
}

#define AUTO_FILE __attribute__((cleanup(file_unmap))) struct mapped_file

static bool file_copy(const struct mapped_file *file, uint64_t offset, void *to, size_t size_bytes)
{
    if (!file->bytes || offset > file->size_bytes || size_bytes > file->size_bytes - offset)
        return false;
    memcpy(to, file->bytes + offset, size_bytes);
    return true;
}

static bool file_has_bytes(const struct mapped_file *file, const char *bytes, size_t size_bytes)
{
    return file->bytes && memmem(file->bytes, file->size_bytes, bytes, size_bytes);
}

static bool file_has_text(const struct mapped_file *file, const char *text)
{
    return file_has_bytes(file, text, strlen(text));
}

struct binary {
    bool is_wide;
    uint16_t machine;
    char loader[PATH_MAX]; /* PT_INTERP, or empty */
};

union elf_header {
    Elf32_Ehdr narrow;
    Elf64_Ehdr wide;
};

static bool segment_read(const struct mapped_file *file, const union elf_header *header,
                         size_t index, Elf64_Phdr *segment)
{
    if (header->wide.e_ident[EI_CLASS] == ELFCLASS64)
        return index < header->wide.e_phnum &&
               file_copy(file, header->wide.e_phoff + index * sizeof *segment, segment,
                         sizeof *segment);
    Elf32_Phdr narrow;
    if (index >= header->narrow.e_phnum ||
        !file_copy(file, header->narrow.e_phoff + index * sizeof narrow, &narrow, sizeof narrow))
        return false;
    *segment = (Elf64_Phdr){
        .p_type = narrow.p_type, .p_offset = narrow.p_offset, .p_filesz = narrow.p_filesz};
    return true;
}

/* False if the file is not ELF. */
static bool binary_read(const struct mapped_file *file, struct binary *binary)
{
    union elf_header header;
    if (!file_copy(file, 0, &header, sizeof header) ||
        memcmp(header.wide.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    *binary = (struct binary){.is_wide = header.wide.e_ident[EI_CLASS] == ELFCLASS64,
                              .machine = header.wide.e_machine};
    Elf64_Phdr segment;
    for (size_t i = 0; segment_read(file, &header, i, &segment); i++)
        if (segment.p_type == PT_INTERP)
            file_copy(file, segment.p_offset, binary->loader, MIN(segment.p_filesz, PATH_MAX - 1));
    return true;
}

static bool is_same_file(const char *left, const char *right)
{
    struct stat a;
    struct stat b;
    return stat(left, &a) == 0 && stat(right, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static bool is_own_loader(const char *path)
{
    AUTO_FILE file = file_map("/proc/self/exe");
    struct binary own;
    return binary_read(&file, &own) && is_same_file(path, own.loader);
}

/* The name of this variable survives stripping, which symbols do not. */
static bool file_contains_recorder(const struct mapped_file *file)
{
    return file_has_bytes(file, RUN_DIRECTORY_VARIABLE, sizeof RUN_DIRECTORY_VARIABLE);
}

static bool binary_check(const char *path, const struct mapped_file *file,
                         const struct binary *binary, enum program_need need,
                         struct problem *problem)
{
    if (binary->machine != OWN_MACHINE || !binary->is_wide)
        return problem_set(
            problem, "%s is built for another architecture; use a Tacho built for the same", path);
    if (need == PROGRAM_PRELOADS && strstr(binary->loader, "ld-musl"))
        return problem_set(problem, "%s uses musl, and Tacho needs glibc; build it against glibc",
                           path);
    if (binary->loader[0] != '\0')
        return access(binary->loader, F_OK) == 0 ||
               problem_set(problem,
                           "%s needs the loader %s, which is missing; build it for this system",
                           path, binary->loader);
    if (need != PROGRAM_PRELOADS || is_own_loader(path) || file_contains_recorder(file))
        return true;
    return problem_set(problem,
                       "%s is statically linked, so Tacho cannot be preloaded into it; link it "
                       "dynamically, or with -ltacho",
                       path);
}

/* The loader ignores LD_PRELOAD in a program that gains privileges. */
static bool privileges_check(const char *path, const struct stat *status, struct problem *problem)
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
    return !privilege ||
           problem_set(problem,
                       "%s %s, so Tacho cannot be preloaded into it; record a plain copy "
                       "of it, or run tacho itself with those privileges",
                       path, privilege);
}

/* False unless the file starts with #! and a path. */
static bool script_read(const struct mapped_file *file, char interpreter[SCRIPT_LINE_BYTES])
{
    char line[SCRIPT_LINE_BYTES + 1] = "";
    if (!file_copy(file, 0, line, MIN(file->size_bytes, SCRIPT_LINE_BYTES)) ||
        strncmp(line, "#!", 2) != 0)
        return false;
    const char *start = line + 2 + strspn(line + 2, " \t");
    size_t length = strcspn(start, " \t\n");
    *(char *)mempcpy(interpreter, start, length) = '\0';
    return length > 0;
}

static bool file_check(const char *path, int interpreters, enum program_need need,
                       struct problem *problem);

static bool script_check(const char *path, const char *interpreter, int interpreters,
                         enum program_need need, struct problem *problem)
{
    if (interpreter[strlen(interpreter) - 1] == '\r')
        return problem_set(problem, "%s has Windows line ends; convert it with dos2unix", path);
    if (interpreters > MAX_INTERPRETERS)
        return problem_set(problem, "%s is a script too; name a binary after #!", path);
    if (interpreters > 0)
        return file_check(interpreter, interpreters + 1, need, problem);
    struct problem cause;
    return file_check(interpreter, 1, need, &cause) ||
           problem_set(problem, "the interpreter of %s: %s", path, cause.text);
}

static bool file_check(const char *path, int interpreters, enum program_need need,
                       struct problem *problem)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return problem_set(problem, "cannot run %s: %s; check the path", path, strerror(errno));
    if (!S_ISREG(status.st_mode))
        return problem_set(problem, "%s is %s; give the path of a program", path,
                           S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
    if (access(path, X_OK) != 0)
        return problem_set(problem, "%s is not executable; allow it with chmod +x", path);

    /* A program can be executable and yet unreadable. */
    AUTO_FILE file = file_map(path);
    char interpreter[SCRIPT_LINE_BYTES];
    if (script_read(&file, interpreter))
        return script_check(path, interpreter, interpreters, need, problem);
    struct binary binary;
    return (need == PROGRAM_RUNS || privileges_check(path, &status, problem)) &&
           (!binary_read(&file, &binary) || binary_check(path, &file, &binary, need, problem));
}

bool program_check(const char *path, enum program_need need, struct problem *problem)
{
    return file_check(path, 0, need, problem);
}

static bool has_foreign_loader(const char *path, int interpreters)
{
    if (!is_regular(path) || access(path, X_OK) != 0)
        return false;
    AUTO_FILE file = file_map(path);
    char interpreter[SCRIPT_LINE_BYTES];
    if (script_read(&file, interpreter))
        return interpreters <= MAX_INTERPRETERS &&
               has_foreign_loader(interpreter, interpreters + 1);
    struct binary binary;
    if (!binary_read(&file, &binary))
        return false;
    AUTO_FILE loader = file_map(binary.loader);
    /* Some distributions add the version to an older loader, which still refuses the library with
     * these words. See cmake/RefuseOldGlibc.cmake. */
    return loader.bytes && (!binary.is_wide || !file_has_text(&loader, "GLIBC_2.35") ||
                            file_has_text(&loader, "ELF load command alignment not page-aligned"));
}

bool program_has_foreign_loader(const char *path)
{
    return has_foreign_loader(path, 0);
}
