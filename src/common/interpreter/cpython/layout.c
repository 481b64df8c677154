/* Recognises CPython by its exports, and learns the layout of its build. It reads only data that
 * is in the file, so the interpreter need be neither started nor relocated. */
#include "common/interpreter/cpython/layout.h"

#include "common/interpreter/cpython/cpython.h"

#include <sys/param.h>

enum {
    FIRST_MINOR = 10,
    FIRST_PUBLISHING_MINOR = 13,
    LAST_MINOR = 14,
    RELEASE_CANDIDATE = 0xc, /* layouts are frozen from this level */
    PUBLISHED_WORDS = 81,
    MAX_OFFSET = 1 << 24,
};

static const struct {
    uint16_t field;
    uint16_t by_minor[LAST_MINOR - FIRST_MINOR + 1];
} offsets[] = {
#define X(name, ...) {offsetof(struct cpython, name), {__VA_ARGS__}},
    CPYTHON_OFFSETS(X)
#undef X
};

/* `published` is NULL for a version whose offsets are in the table. */
static bool layout_fill(struct cpython *python, const uint64_t *published)
{
    for (size_t i = 0; i < sizeof offsets / sizeof *offsets; i++) {
        uint64_t value = offsets[i].by_minor[python->minor - FIRST_MINOR];
        if (published && value)
            value = published[value];
        if (value > MAX_OFFSET)
            return false;
        *(uint32_t *)((char *)python + offsets[i].field) = (uint32_t)value;
    }
    return true;
}

static bool fits(uint32_t offset, size_t bytes)
{
    return offset <= bytes - sizeof(uintptr_t);
}

static bool layout_fits(const struct cpython *p)
{
    return fits(p->thread_previous, THREAD_BYTES) && fits(p->thread_next, THREAD_BYTES) &&
           fits(p->thread_interpreter, THREAD_BYTES) && fits(p->thread_frame, THREAD_BYTES) &&
           fits(p->thread_handle, THREAD_BYTES) && fits(p->thread_tid, THREAD_BYTES) &&
           fits(p->thread_serial, THREAD_BYTES) && fits(p->frame_previous, FRAME_BYTES) &&
           fits(p->frame_code, FRAME_BYTES) && fits(p->frame_instruction, FRAME_BYTES) &&
           fits(p->frame_owner, FRAME_BYTES) && fits(p->frame_copy, FRAME_BYTES) &&
           p->code_end <= CODE_BYTES && fits(p->code_file, CODE_BYTES) &&
           fits(p->code_name, CODE_BYTES) && fits(p->code_lines, CODE_BYTES) &&
           fits(p->code_first_line, CODE_BYTES) && fits(p->code_first_traceable, CODE_BYTES) &&
           fits(p->code_copies, CODE_BYTES) && fits(p->object_type, OBJECT_BYTES) &&
           fits(p->object_size, OBJECT_BYTES) && fits(p->bytes_data, OBJECT_BYTES) &&
           fits(p->string_state, OBJECT_BYTES) && fits(p->string_wide_data, OBJECT_BYTES);
}

/* These return what kind of build cannot be read, or NULL. */
static const char *layout_read_published(struct cpython *python,
                                         const struct process_reader *reader, uint64_t version)
{
    uint64_t words[PUBLISHED_WORDS];
    if (!read_bytes(reader, words, python->runtime, sizeof words) ||
        memcmp(words, "xdebugpy", sizeof *words) != 0 || words[1] != version ||
        !layout_fill(python, words))
        return "a build of Python without valid debug offsets";
    bool free_threaded = words[2];
    if (free_threaded && python->minor == FIRST_PUBLISHING_MINOR)
        return "free-threaded Python 3.13";

    /* What is not published lies next to something that is. */
    python->gil_holder -= python->interpreter_own_gil;
    python->gil_locked -= python->interpreter_own_gil;
    python->thread_serial = python->thread_data_stack - 8;
    python->code_first_traceable = python->code_end - (free_threaded ? 24 : 16);
    python->string_wide_data = python->string_ascii_data + 16;
    if (free_threaded)
        python->string_kind_shift = 8;
    return NULL;
}

/* The types say how large their objects are, which gives away a build with other headers, such as
 * one that traces references. */
static bool layout_matches_types(const struct cpython *python, const struct process_reader *reader)
{
    uintptr_t sizes[2];
    size_t basic_size = python->type_name + sizeof(uintptr_t);
    return read_pair(reader, sizes, python->types[TYPE_CODE] + basic_size,
                     python->types[TYPE_STRING] + basic_size) &&
           sizes[0] == python->code_end && sizes[1] == python->string_wide_data + sizeof(uintptr_t);
}

static const char *layout_find(struct cpython *python, const struct module_exports *exports,
                               const struct process_reader *reader)
{
    uint64_t version = 0x030a00f0;
    uintptr_t version_address = exports->find(exports, "Py_Version");
    if (!version_address && !exports->find(exports, "PyIter_Send")) /* new in 3.10 */
        return "a Python older than 3.10";
    if (version_address && !read_bytes(reader, &version, version_address, sizeof version))
        return "a Python whose memory cannot be read";
    if (version >> 16 < 0x300 + FIRST_MINOR || version >> 16 > 0x300 + LAST_MINOR)
        return "a Python newer than 3.14";
    if ((version >> 4 & 0xf) < RELEASE_CANDIDATE)
        return "an alpha or beta release of Python";

    *python = (struct cpython){
        .runtime = exports->find(exports, "_PyRuntime"),
        .types = {[TYPE_CODE] = exports->find(exports, "PyCode_Type"),
                  [TYPE_STRING] = exports->find(exports, "PyUnicode_Type"),
                  [TYPE_BYTES] = exports->find(exports, "PyBytes_Type")},
        .minor = version >> 16 & 0xff,
        .string_kind_shift = 2,
    };
    if (!python->runtime || !python->types[TYPE_BYTES])
        return "a build of Python that hides its symbols";
    const char *problem = NULL;
    if (python->minor >= FIRST_PUBLISHING_MINOR)
        problem = layout_read_published(python, reader, version);
    else
        layout_fill(python, NULL);
    if (!problem && !(layout_fits(python) && layout_matches_types(python, reader)))
        problem = "a build of Python with an unknown layout";
    return problem;
}

static void note_write(char note[INTERPRETER_NOTE_BYTES], const char *path, const char *problem)
{
    enum {
        MAX_PART_BYTES = 96
    };
    const char *slash = path ? strrchr(path, '/') : NULL;
    const char *name = slash ? slash + 1 : path;
    const char *parts[] = {name && *name ? name : "The program", " is ", problem,
                           ", so stacks have no Python frames; Tacho reads CPython 3.10 to 3.14."};
    size_t used = 0;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        size_t bytes = strnlen(parts[i], MIN(MAX_PART_BYTES, INTERPRETER_NOTE_BYTES - 1 - used));
        memcpy(note + used, parts[i], bytes);
        used += bytes;
    }
    note[used] = '\0';
}

enum interpreter_match cpython_find(struct interpreter *interpreter,
                                    const struct module_exports *exports,
                                    const struct process_reader *reader,
                                    char note[INTERPRETER_NOTE_BYTES])
{
    /* A function, since a program that embeds Python may define copies of its data. */
    if (!exports->find(exports, "Py_GetVersion"))
        return INTERPRETER_NONE;
    struct cpython python;
    const char *problem = layout_find(&python, exports, reader);
    if (problem) {
        note_write(note, exports->path, problem);
        return INTERPRETER_UNKNOWN;
    }
    memcpy(interpreter->state, &python, sizeof python);
    return INTERPRETER_FOUND;
}
