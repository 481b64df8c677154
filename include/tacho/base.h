/* What the other headers share: linkage, categories and call sites. Include <tacho.h> instead. */
#ifndef TACHO_BASE_H
#define TACHO_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define TACHO_EXTERN_ extern "C"
#define TACHO_NULL_ nullptr
#else
#define TACHO_EXTERN_ extern
#define TACHO_NULL_ NULL
#endif

/* A direct call through the GOT is shorter than the PLT, and is never bound lazily in a handler. */
#if __has_attribute(noplt)
#define TACHO_API TACHO_EXTERN_ __attribute__((visibility("default"), noplt))
#else
#define TACHO_API TACHO_EXTERN_ __attribute__((visibility("default")))
#endif

#define TACHO_PASTE_(a, b) a##b
#define TACHO_JOIN_(a, b) TACHO_PASTE_(a, b)

typedef enum tacho_color {
    TACHO_COLOR_GREY,
    TACHO_COLOR_BLUE,
    TACHO_COLOR_GREEN,
    TACHO_COLOR_INK,
    TACHO_COLOR_MAGENTA,
    TACHO_COLOR_ORANGE,
    TACHO_COLOR_PURPLE,
    TACHO_COLOR_RED,
    TACHO_COLOR_TEAL,
    TACHO_COLOR_YELLOW
} tacho_color;

/* Groups zones and markers in viewers and in settings. Categories of equal name are the same. */
typedef struct tacho_category {
    const char *name;
    const struct tacho_category *parent; /* set in a subcategory, which has its parent's colour */
    tacho_color color;
} tacho_category;

/* TACHO_CATEGORY(database, "Database", TACHO_COLOR_BLUE); may stand in a header. */
#define TACHO_CATEGORY(variable, name, color) \
    static const tacho_category variable __attribute__((unused)) = {name, TACHO_NULL_, color}

/* TACHO_SUBCATEGORY(database_index, database, "Index"); */
#define TACHO_SUBCATEGORY(variable, parent, name) \
    static const tacho_category variable          \
        __attribute__((unused)) = {name, &(parent), TACHO_COLOR_GREY}

enum {
    TACHO_SITE_ZONE_ = 1,
    TACHO_SITE_TOTAL_ = 2,
    TACHO_SITE_MARKER_ = 3,
    TACHO_SITE_GAUGE_ = 4,
    TACHO_SITE_COUNTER_ = 5
};

/* A site's flags. */
enum {
    TACHO_SITE_HISTOGRAM_ = 0x8000,
    TACHO_SITE_SCOPE_ = 0x200,
    TACHO_SITE_OPTIONS_ = 0x100 /* its category comes with its options, and it keeps the first */
};

/* One place in the source. Its text is copied on first use, so its library may be unloaded. */
typedef struct tacho_site_ {
    uint32_t id; /* 0 until first used; the library's alone */
    uint8_t size;
    uint8_t kind;
    uint16_t flags;
    uint32_t line;
    const char *name;
    const char *file;
    const tacho_category *category;
    const struct tacho_marker_type *type;
} tacho_site_;

#define TACHO_SITE_(variable, kind, flags, name, category, type) \
    static tacho_site_ variable = {                              \
        0, sizeof(tacho_site_), kind, flags, __LINE__, name, __FILE__, category, type}

/* The bits that say what is being recorded. A pointer, so that a statically linked copy of the
 * library can follow the shared one. */
TACHO_EXTERN_ __attribute__((visibility("default"))) const uint32_t *tacho_gate_;

enum {
    TACHO_GATE_ZONES_ = 1,
    TACHO_GATE_MARKERS_ = 2
};

#ifdef TACHO_DISABLE
#define TACHO_OPEN_(bit) false
#elif defined(TACHO_OPTIONAL)
#include <tacho/optional.h>
#else
#define TACHO_OPEN_(bit) ((__atomic_load_n(tacho_gate_, __ATOMIC_RELAXED) & (bit)) != 0)
#endif

#endif
