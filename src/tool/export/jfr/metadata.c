/* Writes types as JFR's metadata: a tree of elements, whose every word is an index into a table of
 * strings that comes first. A tick is a nanosecond. */
#include "tool/export/jfr/metadata.h"
#include "tool/export/jfr/encode.h"

#include <stdbool.h>

enum {
    METADATA_RECORD = 0
};

static const struct kind {
    enum jfr_class class;
    enum jfr_class unit; /* or 0 */
    const char *unit_value;
    bool is_pooled;
    bool is_array;
} KINDS[] = {
    [JFR_BOOLEAN] = {.class = JFR_CLASS_BOOLEAN},
    [JFR_INT] = {.class = JFR_CLASS_INT},
    [JFR_LONG] = {.class = JFR_CLASS_LONG},
    [JFR_UNSIGNED] = {JFR_CLASS_LONG, .unit = JFR_CLASS_UNSIGNED},
    [JFR_TIME] = {JFR_CLASS_LONG, .unit = JFR_CLASS_TIMESTAMP, "TICKS"},
    [JFR_DURATION] = {JFR_CLASS_LONG, .unit = JFR_CLASS_TIMESPAN, "NANOSECONDS"},
    [JFR_BYTES] = {JFR_CLASS_LONG, .unit = JFR_CLASS_DATA_AMOUNT, "BYTES"},
    [JFR_ADDRESS] = {JFR_CLASS_LONG, .unit = JFR_CLASS_MEMORY_ADDRESS},
    [JFR_LOAD] = {JFR_CLASS_FLOAT, .unit = JFR_CLASS_PERCENTAGE},
    [JFR_DOUBLE] = {.class = JFR_CLASS_DOUBLE},
    [JFR_DOUBLE_BYTES] = {JFR_CLASS_DOUBLE, .unit = JFR_CLASS_DATA_AMOUNT, "BYTES"},
    [JFR_DOUBLE_SHARE] = {JFR_CLASS_DOUBLE, .unit = JFR_CLASS_PERCENTAGE},
    [JFR_TEXT] = {.class = JFR_CLASS_STRING},
    [JFR_NAME] = {.class = JFR_CLASS_STRING},
    [JFR_CLASS] = {JFR_CLASS_CLASS, .is_pooled = true},
    [JFR_THREAD_STATE] = {JFR_CLASS_THREAD_STATE, .is_pooled = true},
    [JFR_THREAD] = {JFR_CLASS_THREAD, .is_pooled = true},
    [JFR_PROCESS] = {JFR_CLASS_THREAD_GROUP, .is_pooled = true},
    [JFR_STACK] = {JFR_CLASS_STACK_TRACE, .is_pooled = true},
    [JFR_TEXTS] = {JFR_CLASS_STRING, .is_array = true},
    [JFR_SYMBOL] = {JFR_CLASS_SYMBOL, .is_pooled = true},
    [JFR_METHOD] = {JFR_CLASS_METHOD, .is_pooled = true},
    [JFR_FRAME_TYPE] = {JFR_CLASS_FRAME_TYPE, .is_pooled = true},
    [JFR_FRAMES] = {JFR_CLASS_STACK_FRAME, .is_array = true},
    [JFR_CLASS_LOADER] = {JFR_CLASS_CLASS_LOADER, .is_pooled = true},
    [JFR_PACKAGE] = {JFR_CLASS_PACKAGE, .is_pooled = true},
};

/* writer.c writes their fields in this order. */
static const struct jfr_type FIXED_TYPES[JFR_FIRST_EVENT_CLASS] = {
    [JFR_CLASS_BOOLEAN] = {.name = "boolean"},
    [JFR_CLASS_INT] = {.name = "int"},
    [JFR_CLASS_LONG] = {.name = "long"},
    [JFR_CLASS_FLOAT] = {.name = "float"},
    [JFR_CLASS_DOUBLE] = {.name = "double"},
    [JFR_CLASS_STRING] = {.name = "java.lang.String"},
    [JFR_CLASS_SYMBOL] = {"jdk.types.Symbol", JFR_FIELDS({"string", JFR_TEXT, "String"})},
    [JFR_CLASS_THREAD] = {"java.lang.Thread", JFR_FIELDS({"osName", JFR_TEXT, "OS Thread Name"},
                                                         {"osThreadId", JFR_LONG, "OS Thread Id"},
                                                         {"javaName", JFR_TEXT, "Name"},
                                                         {"javaThreadId", JFR_LONG, "Id"},
                                                         {"group", JFR_PROCESS, "Process"},
                                                         {"virtual", JFR_BOOLEAN, "Fiber"})},
    [JFR_CLASS_THREAD_GROUP] = {"jdk.types.ThreadGroup",
                                JFR_FIELDS({"parent", JFR_PROCESS, "Parent"},
                                           {"name", JFR_TEXT, "Name"})},
    [JFR_CLASS_THREAD_STATE] = {"jdk.types.ThreadState", JFR_FIELDS({"name", JFR_TEXT, "Name"})},
    [JFR_CLASS_CLASS] = {"java.lang.Class",
                         JFR_FIELDS({"classLoader", JFR_CLASS_LOADER, "Class Loader"},
                                    {"name", JFR_SYMBOL, "Name"},
                                    {"package", JFR_PACKAGE, "Package"},
                                    {"modifiers", JFR_INT, "Modifiers"},
                                    {"hidden", JFR_BOOLEAN, "Hidden"})},
    [JFR_CLASS_METHOD] = {"jdk.types.Method",
                          JFR_FIELDS({"type", JFR_CLASS, "Module"}, {"name", JFR_SYMBOL, "Name"},
                                     {"descriptor", JFR_SYMBOL, "Descriptor"},
                                     {"modifiers", JFR_INT, "Modifiers"},
                                     {"hidden", JFR_BOOLEAN, "Hidden"})},
    [JFR_CLASS_FRAME_TYPE] = {"jdk.types.FrameType",
                              JFR_FIELDS({"description", JFR_TEXT, "Description"})},
    [JFR_CLASS_STACK_TRACE] = {"jdk.types.StackTrace",
                               JFR_FIELDS({"truncated", JFR_BOOLEAN, "Truncated"},
                                          {"frames", JFR_FRAMES, "Stack Frames"})},
    [JFR_CLASS_STACK_FRAME] = {"jdk.types.StackFrame",
                               JFR_FIELDS({"method", JFR_METHOD, "Function"},
                                          {"lineNumber", JFR_INT, "Line Number"},
                                          {"bytecodeIndex", JFR_INT, "Bytecode Index"},
                                          {"type", JFR_FRAME_TYPE, "Frame Type"})},
    [JFR_CLASS_CLASS_LOADER] = {"jdk.types.ClassLoader", JFR_FIELDS({"type", JFR_CLASS, "Type"},
                                                                    {"name", JFR_SYMBOL, "Name"})},
    [JFR_CLASS_PACKAGE] = {"jdk.types.Package", JFR_FIELDS({"name", JFR_SYMBOL, "Name"})},
    [JFR_CLASS_LABEL] = {"jdk.jfr.Label", JFR_FIELDS({"value", JFR_TEXT, NULL})},
    [JFR_CLASS_DESCRIPTION] = {"jdk.jfr.Description", JFR_FIELDS({"value", JFR_TEXT, NULL})},
    [JFR_CLASS_CATEGORY] = {"jdk.jfr.Category", JFR_FIELDS({"value", JFR_TEXTS, NULL})},
    [JFR_CLASS_CONTENT_TYPE] = {.name = "jdk.jfr.ContentType"},
    [JFR_CLASS_TIMESTAMP] = {"jdk.jfr.Timestamp", JFR_FIELDS({"value", JFR_TEXT, NULL})},
    [JFR_CLASS_TIMESPAN] = {"jdk.jfr.Timespan", JFR_FIELDS({"value", JFR_TEXT, NULL})},
    [JFR_CLASS_DATA_AMOUNT] = {"jdk.jfr.DataAmount", JFR_FIELDS({"value", JFR_TEXT, NULL})},
    [JFR_CLASS_PERCENTAGE] = {.name = "jdk.jfr.Percentage"},
    [JFR_CLASS_MEMORY_ADDRESS] = {.name = "jdk.jfr.MemoryAddress"},
    [JFR_CLASS_UNSIGNED] = {.name = "jdk.jfr.Unsigned"},
};

struct tree {
    GString *elements;
    GString *strings;
    GHashTable *indexes; /* by string */
};

struct attribute {
    const char *key;
    const char *value; /* NULL leaves it out */
};

struct id_text {
    char text[12];
};

static struct id_text id_text(unsigned id)
{
    struct id_text written;
    g_snprintf(written.text, sizeof written.text, "%u", id);
    return written;
}

static void put_word(struct tree *tree, const char *word)
{
    void *index;
    if (!g_hash_table_lookup_extended(tree->indexes, word, NULL, &index)) {
        index = GUINT_TO_POINTER(g_hash_table_size(tree->indexes));
        g_hash_table_insert(tree->indexes, g_strdup(word), index);
        jfr_put_text(tree->strings, word);
    }
    jfr_put_number(tree->elements, GPOINTER_TO_UINT(index));
}

/* `attributes` ends with a NULL key. The caller writes the children next. */
static void put_element(struct tree *tree, const char *name, const struct attribute *attributes,
                        size_t child_count)
{
    size_t count = 0;
    for (const struct attribute *at = attributes; at->key; at++)
        count += at->value != NULL;
    put_word(tree, name);
    jfr_put_number(tree->elements, count);
    for (const struct attribute *at = attributes; at->key; at++) {
        if (at->value) {
            put_word(tree, at->key);
            put_word(tree, at->value);
        }
    }
    jfr_put_number(tree->elements, child_count);
}

#define ATTRIBUTES(...) ((const struct attribute[]){__VA_ARGS__, {0}})

static void put_annotation(struct tree *tree, enum jfr_class class, const char *value)
{
    put_element(tree, "annotation", ATTRIBUTES({"class", id_text(class).text}, {"value", value}),
                0);
}

static void put_field(struct tree *tree, const struct jfr_field *field)
{
    const struct kind *kind = &KINDS[field->kind];
    put_element(tree, "field",
                ATTRIBUTES({"name", field->name}, {"class", id_text(kind->class).text},
                           {"constantPool", kind->is_pooled ? "true" : NULL},
                           {"dimension", kind->is_array ? "1" : NULL}),
                (field->label != NULL) + (kind->unit != 0));
    if (field->label)
        put_annotation(tree, JFR_CLASS_LABEL, field->label);
    if (kind->unit != 0)
        put_annotation(tree, kind->unit, kind->unit_value);
}

static void put_fields(struct tree *tree, const struct jfr_type *type)
{
    for (size_t i = 0; i < type->field_count; i++)
        put_field(tree, &type->fields[i]);
}

static void put_fixed_type(struct tree *tree, enum jfr_class class)
{
    const struct jfr_type *type = &FIXED_TYPES[class];
    bool is_annotation = class >= JFR_CLASS_LABEL;
    bool is_unit = class >= JFR_CLASS_TIMESTAMP;
    bool is_simple = class == JFR_CLASS_SYMBOL || class == JFR_CLASS_THREAD_STATE ||
                     class == JFR_CLASS_FRAME_TYPE;
    put_element(tree, "class",
                ATTRIBUTES({"name", type->name}, {"id", id_text(class).text},
                           {"superType", is_annotation ? "java.lang.annotation.Annotation" : NULL},
                           {"simpleType", is_simple ? "true" : NULL}),
                type->field_count + is_unit);
    put_fields(tree, type);
    if (is_unit)
        put_annotation(tree, JFR_CLASS_CONTENT_TYPE, NULL);
}

static void put_event_type(struct tree *tree, const struct jfr_type *type, unsigned id)
{
    put_element(
        tree, "class",
        ATTRIBUTES({"name", type->name}, {"id", id_text(id).text}, {"superType", "jdk.jfr.Event"}),
        type->field_count + 2 + (type->description != NULL));
    put_fields(tree, type);
    put_annotation(tree, JFR_CLASS_LABEL, type->label);
    put_element(tree, "annotation",
                ATTRIBUTES({"class", id_text(JFR_CLASS_CATEGORY).text}, {"value-0", "Tacho"},
                           {"value-1", type->category}),
                0);
    if (type->description)
        put_annotation(tree, JFR_CLASS_DESCRIPTION, type->description);
}

static void put_root(struct tree *tree, const GPtrArray *event_types)
{
    static const struct attribute NONE = {0};
    put_element(tree, "root", &NONE, 2);
    put_element(tree, "metadata", &NONE,
                JFR_FIRST_EVENT_CLASS - JFR_CLASS_BOOLEAN + event_types->len);
    for (enum jfr_class id = JFR_CLASS_BOOLEAN; id < JFR_FIRST_EVENT_CLASS; id++)
        put_fixed_type(tree, id);
    for (guint i = 0; i < event_types->len; i++)
        put_event_type(tree, event_types->pdata[i], JFR_FIRST_EVENT_CLASS + i);
    put_element(tree, "region", ATTRIBUTES({"locale", "en_US"}, {"gmtOffset", "0"}), 0);
}

void jfr_put_metadata(GString *bytes, const GPtrArray *event_types, int64_t time_ns)
{
    g_autoptr(GString) elements = g_string_new(NULL);
    g_autoptr(GString) strings = g_string_new(NULL);
    g_autoptr(GHashTable) indexes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    put_root(&(struct tree){elements, strings, indexes}, event_types);

    g_autoptr(GString) body = g_string_new(NULL);
    jfr_put_number(body, METADATA_RECORD);
    jfr_put_number(body, time_ns);
    jfr_put_number(body, 0); /* duration */
    /* A reader parses metadata again only if this id differs. Types are only ever added. */
    jfr_put_number(body, event_types->len);
    jfr_put_number(body, g_hash_table_size(indexes));
    g_string_append_len(body, strings->str, (gssize)strings->len);
    g_string_append_len(body, elements->str, (gssize)elements->len);
    jfr_put_record(bytes, body);
}
