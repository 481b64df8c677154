/* What the statically linked command has in place of the parts of glibc that load libraries. They
 * would load the server's own glibc into the process, which works only if its version is the same.
 * Standalone.cmake sends each call here. */
#include <pwd.h>
#include <stddef.h>

/* The linker's --wrap fixes these symbols' names. */
void *library_open(const char *path, int flags) __asm__("__wrap_dlopen");
struct passwd *user_get(uid_t uid) __asm__("__wrap_getpwuid");
int user_find_by_id(uid_t uid, struct passwd *entry, const char *buffer, size_t size_bytes,
                    struct passwd **found) __asm__("__wrap_getpwuid_r");
int user_find_by_name(const char *name, struct passwd *entry, const char *buffer, size_t size_bytes,
                      struct passwd **found) __asm__("__wrap_getpwnam_r");

#define UNUSED __attribute__((unused))

void *library_open(UNUSED const char *path, UNUSED int flags)
{
    return NULL;
}

struct passwd *user_get(UNUSED uid_t uid)
{
    return NULL;
}

int user_find_by_id(UNUSED uid_t uid, UNUSED struct passwd *entry, UNUSED const char *buffer,
                    UNUSED size_t size_bytes, struct passwd **found)
{
    *found = NULL;
    return 0;
}

int user_find_by_name(UNUSED const char *name, UNUSED struct passwd *entry,
                      UNUSED const char *buffer, UNUSED size_t size_bytes, struct passwd **found)
{
    *found = NULL;
    return 0;
}
