/* Follows stdio's traffic on pipes and sockets, whose system calls no wrapper sees. A call that
 * stays within the FILE's buffer goes straight on. glibc's getc_unlocked() and putc_unlocked() make
 * the buffer's pointers part of its ABI; here they are read without the lock, as a hint. */
#include "lib/interpose/essential/timed.h"

#include "lib/interpose/essential/file_descriptor.h"
#include "lib/interpose/essential/transfers.h"
#include "lib/interpose/stub.h"

#include <gnu/libc-version.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    FORMAT_ROOM_BYTES = 512 /* with more, a formatted write is taken to stay in the buffer */
};

#define HINT(file, member) __atomic_load_n(&(file)->member, __ATOMIC_RELAXED)
#define HINTS __attribute__((no_sanitize("thread")))

static inline HINTS size_t unread_bytes(FILE *file)
{
    return (size_t)(HINT(file, _IO_read_end) - HINT(file, _IO_read_ptr));
}

static inline HINTS size_t unwritten_bytes(FILE *file)
{
    return (size_t)(HINT(file, _IO_write_ptr) - HINT(file, _IO_write_base));
}

/* At most 0 if the stream is unbuffered, or buffered by lines. */
static inline HINTS ptrdiff_t room_bytes(FILE *file)
{
    return HINT(file, _IO_write_end) - HINT(file, _IO_write_ptr);
}

/* The descriptor, unless it is known to be no pipe or socket; else -1. */
static inline int descriptor_of(FILE *file)
{
    int descriptor = traffic_is_followed() ? file_descriptor(file) : -1;
    return descriptor >= 0 && traffic_may_follow(descriptor) ? descriptor : -1;
}

/* What a call starts from. */
struct buffered {
    int descriptor;
    size_t held_bytes;
    uint64_t start_ticks;
};

static inline struct buffered read_begin(FILE *file, int descriptor)
{
    traffic_before_read(descriptor);
    return (struct buffered){descriptor, unread_bytes(file), call_now()};
}

/* What came from the kernel is what the call gave and left, less what it found. */
static inline void read_end(FILE *file, struct buffered call, size_t given_bytes)
{
    size_t bytes = given_bytes + unread_bytes(file);
    if (bytes > call.held_bytes || (given_bytes == 0 && feof_unlocked(file)))
        read_note(call.descriptor, 0, (long)(bytes - MIN(bytes, call.held_bytes)), call.start_ticks,
                  call_now());
}

static inline struct buffered write_begin(FILE *file, int descriptor)
{
    return (struct buffered){descriptor, unwritten_bytes(file), call_now()};
}

static inline void write_end(FILE *file, struct buffered call, size_t taken_bytes)
{
    size_t left_bytes = unwritten_bytes(file);
    if (call.held_bytes + taken_bytes > left_bytes)
        write_note(call.descriptor, false, (long)(call.held_bytes + taken_bytes - left_bytes),
                   call.start_ticks, call_now());
}

static bool next_is_libcs(const char *name)
{
    return module_is_shared_by(gnu_get_libc_version(), real_find(name));
}

/* Many a library has a getline() or a getdelim() of its own, with other parameters. */
static _Atomic bool has_libcs_getline;

__attribute__((constructor)) static void getline_examine(void)
{
    STORE(has_libcs_getline, next_is_libcs("getline") && next_is_libcs("getdelim"));
}

/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-reserved-identifier) */

/* `bytes` is how many the call gave or took, and can use `result`. Names are given to the linker
 * apart, as <stdio.h> has macros and inline bodies for some. */
#define WRAP_STDIO(way, type, name, parameters, arguments, file, stays, bytes) \
    NEXT(name)                                                                 \
    WRAPPER type wrapper_##name parameters __asm__(#name);                     \
    type wrapper_##name parameters                                             \
    {                                                                          \
        __typeof__(&wrapper_##name) next = next_##name();                      \
        int descriptor = (stays) ? -1 : descriptor_of(file);                   \
        if (LIKELY(descriptor < 0))                                            \
            return next arguments;                                             \
        struct buffered call = way##_begin(file, descriptor);                  \
        type result = next arguments;                                          \
        way##_end(file, call, bytes);                                          \
        return result;                                                         \
    }

#define NEXT(name)                         \
    static inline void *next_##name(void)  \
    {                                      \
        static void *_Atomic next;         \
        if (UNLIKELY(LOAD(next) == NULL))  \
            STORE(next, real_find(#name)); \
        return LOAD(next);                 \
    }

#define WRAP_FGETS(name, parameters, arguments)                 \
    WRAP_STDIO(read, char *, name, parameters, arguments, file, \
               size <= 1 || (size_t)size <= unread_bytes(file), result ? strlen(result) : 0)
#define WRAP_GETLINE(name, parameters, arguments)                                          \
    WRAP_STDIO(read, ssize_t, name, parameters, arguments, file, !LOAD(has_libcs_getline), \
               (size_t)MAX(result, 0))
#define WRAP_FREAD(name, parameters, arguments)                 \
    WRAP_STDIO(read, size_t, name, parameters, arguments, file, \
               size *count == 0 || size * count <= unread_bytes(file), size * result)

WRAP_FGETS(fgets, (char *line, int size, FILE *file), (line, size, file))
WRAP_FGETS(__fgets_chk, (char *line, size_t room, int size, FILE *file), (line, room, size, file))
WRAP_GETLINE(getline, (char **line, size_t *size, FILE *file), (line, size, file))
WRAP_GETLINE(getdelim, (char **line, size_t *size, int end, FILE *file), (line, size, end, file))
WRAP_GETLINE(__getdelim, (char **line, size_t *size, int end, FILE *file), (line, size, end, file))
WRAP_FREAD(fread, (void *data, size_t size, size_t count, FILE *file), (data, size, count, file))
WRAP_FREAD(__fread_chk, (void *data, size_t room, size_t size, size_t count, FILE *file),
           (data, room, size, count, file))
WRAP_STDIO(read, int, __uflow, (FILE * file), (file), file, false, result != EOF)

WRAP_STDIO(write, int, fflush, (FILE * file), (file), file,
           file == NULL || unwritten_bytes(file) == 0, 0)
WRAP_STDIO(write, size_t, fwrite, (const void *data, size_t size, size_t count, FILE *file),
           (data, size, count, file), file,
           size *count == 0 || room_bytes(file) >= (ptrdiff_t)(size * count), size *result)
WRAP_STDIO(write, int, fputs, (const char *text, FILE *file), (text, file), file,
           room_bytes(file) >= FORMAT_ROOM_BYTES && room_bytes(file) >= (ptrdiff_t)strlen(text),
           result != EOF ? strlen(text) : 0)
WRAP_STDIO(write, int, puts, (const char *text), (text), stdout,
           room_bytes(stdout) >= FORMAT_ROOM_BYTES && room_bytes(stdout) > (ptrdiff_t)strlen(text),
           result != EOF ? strlen(text) + 1 : 0)
WRAP_STDIO(write, int, __overflow, (FILE * file, int byte), (file, byte), file, false,
           byte != EOF && result != EOF)

#define WRAP_FORMAT(name, parameters, arguments)              \
    WRAP_STDIO(write, int, name, parameters, arguments, file, \
               room_bytes(file) >= FORMAT_ROOM_BYTES, (size_t)MAX(result, 0))

WRAP_FORMAT(vfprintf, (FILE * file, const char *format, va_list rest), (file, format, rest))
WRAP_FORMAT(__vfprintf_chk, (FILE * file, int flag, const char *format, va_list rest),
            (file, flag, format, rest))

/* By these names the program's own vfprintf() cannot take their place. */
static __typeof__(wrapper_vfprintf) own_vfprintf __attribute__((alias("vfprintf")));
static __typeof__(wrapper___vfprintf_chk) own___vfprintf_chk
    __attribute__((alias("__vfprintf_chk")));

/* C cannot pass `...` on, so the call becomes one of `listed`. That is right only while both are
 * libc's; otherwise the stub leads straight to the other library. */
#define WRAP_VARIADIC(name, parameters, listed, arguments)                  \
    static int own_##name parameters                                        \
    {                                                                       \
        va_list rest;                                                       \
        va_start(rest, format);                                             \
        int result = own_##listed arguments;                                \
        va_end(rest);                                                       \
        return result;                                                      \
    }                                                                       \
    __attribute__((used)) void *_Atomic target_##name = (void *)own_##name; \
    STUB_DEFINE(name, target_##name);                                       \
    __attribute__((constructor)) static void examine_##name(void)           \
    {                                                                       \
        if (!next_is_libcs(#name) || !next_is_libcs(#listed))               \
            STORE(target_##name, real_find(#name));                         \
    }

WRAP_VARIADIC(fprintf, (FILE * file, const char *format, ...), vfprintf, (file, format, rest))
WRAP_VARIADIC(printf, (const char *format, ...), vfprintf, (stdout, format, rest))
WRAP_VARIADIC(__fprintf_chk, (FILE * file, int flag, const char *format, ...), __vfprintf_chk,
              (file, flag, format, rest))
WRAP_VARIADIC(__printf_chk, (int flag, const char *format, ...), __vfprintf_chk,
              (stdout, flag, format, rest))
