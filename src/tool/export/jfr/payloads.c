/* A JFR field has one type, while any value can arrive in any of Tacho's. So the declared type and
 * format choose it, and a value that it cannot hold is written as N/A. */
#include "tool/export/jfr/payloads.h"

#include "tool/export/value_text.h"

#include <math.h>
#include <string.h>

struct member {
    struct jfr_type type;
    GStringChunk *texts;
};

static void member_free(void *pointer)
{
    struct member *member = pointer;
    g_string_chunk_free(member->texts);
    g_free((void *)member->type.fields);
    g_free(member);
}

static GHashTable *names_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

struct jfr_family jfr_family_new(const struct jfr_type *base, const char *prefix)
{
    return (struct jfr_family){base, prefix, g_hash_table_new_full(NULL, NULL, NULL, member_free),
                               names_new()};
}

void jfr_family_clear(struct jfr_family *family)
{
    g_hash_table_destroy(family->members);
    g_hash_table_destroy(family->names);
}

/* A Java identifier like `text` that is not yet in `names`, which counts how often each was wanted.
 */
static char *identifier_new(GHashTable *names, const char *text)
{
    g_autofree char *wanted = g_strconcat(g_ascii_isalpha(*text) ? "" : "_", text, NULL);
    g_strcanon(wanted, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS, '_');
    guint uses = GPOINTER_TO_UINT(g_hash_table_lookup(names, wanted));
    char *name = g_strdup(wanted);
    while (g_hash_table_contains(names, name)) {
        g_free(name);
        name = g_strdup_printf("%s_%u", wanted, ++uses);
    }
    g_hash_table_insert(names, g_strdup(name), GUINT_TO_POINTER(1));
    g_hash_table_insert(names, g_steal_pointer(&wanted), GUINT_TO_POINTER(MAX(uses, 1)));
    return name;
}

/* 0 unless the format is a unit of time. */
static int64_t unit_ns(tacho_format format)
{
    switch (format) {
    case TACHO_FORMAT_SECONDS:
        return 1000000000;
    case TACHO_FORMAT_DURATION:
    case TACHO_FORMAT_TIME:
    case TACHO_FORMAT_MILLISECONDS:
        return 1000000;
    case TACHO_FORMAT_MICROSECONDS:
        return 1000;
    default:
        return format == TACHO_FORMAT_NANOSECONDS;
    }
}

static enum jfr_kind number_kind(const struct field *field)
{
    bool is_real = field->type == TACHO_FIELD_DOUBLE || field->type == TACHO_FIELD_ANY;
    if (unit_ns(field->format) != 0)
        return JFR_DURATION;
    if (field->format == TACHO_FORMAT_PERCENTAGE)
        return JFR_DOUBLE_SHARE;
    if (field->format == TACHO_FORMAT_BYTES)
        return is_real ? JFR_DOUBLE_BYTES : JFR_BYTES;
    if (is_real)
        return JFR_DOUBLE;
    return field->type == TACHO_FIELD_U64 ? JFR_UNSIGNED : JFR_LONG;
}

static enum jfr_kind field_kind(const struct field *field)
{
    switch (field->type) {
    case TACHO_FIELD_BOOL:
        return JFR_BOOLEAN;
    case TACHO_FIELD_POINTER:
        return JFR_ADDRESS;
    case TACHO_FIELD_TIME:
        return JFR_TIME;
    case TACHO_FIELD_DURATION:
        return JFR_DURATION;
    case TACHO_FIELD_TEXT:
    case TACHO_FIELD_TEXT16:
        return JFR_TEXT;
    case TACHO_FIELD_ANY:
        return field->format <= TACHO_FORMAT_UNIQUE_STRING ? JFR_TEXT : number_kind(field);
    default:
        return number_kind(field);
    }
}

static void member_add_fields(struct member *member, const struct jfr_type *base,
                              const struct marker_type *type)
{
    /* Readers give these a meaning in every event. */
    static const char *const RESERVED[] = {"duration", "endTime", "eventType", "stackTrace"};
    g_autoptr(GHashTable) names = names_new();
    for (size_t i = 0; i < G_N_ELEMENTS(RESERVED); i++)
        g_free(identifier_new(names, RESERVED[i]));

    struct jfr_field *fields = g_new(struct jfr_field, base->field_count + type->field_count);
    for (size_t i = 0; i < base->field_count; i++) {
        fields[i] = base->fields[i];
        g_hash_table_insert(names, g_strdup(fields[i].name), GUINT_TO_POINTER(1));
    }
    for (size_t i = 0; i < type->field_count; i++) {
        const struct field *field = &type->fields[i];
        g_autofree char *name = identifier_new(names, field->key);
        fields[base->field_count + i] = (struct jfr_field){
            g_string_chunk_insert(member->texts, name), field_kind(field), field->label};
    }
    member->type.fields = fields;
    member->type.field_count = base->field_count + type->field_count;
}

static const char *member_describe(struct member *member, const struct marker_type *type)
{
    g_autoptr(GString) text = g_string_new(type->description);
    for (uint32_t i = 0; i < type->row_count; i++)
        g_string_append_printf(text, "%s%s: %s", text->len > 0 ? "; " : "", type->rows[i].label,
                               type->rows[i].text);
    return text->len > 0 ? g_string_chunk_insert(member->texts, text->str) : NULL;
}

static struct member *member_new(struct jfr_family *family, const struct marker_type *type,
                                 const char *label)
{
    static const char OWN[] = "tacho.";
    g_autofree char *identifier =
        identifier_new(family->names, g_str_has_prefix(label, OWN) ? label + strlen(OWN) : label);
    g_autofree char *name = g_strconcat(family->prefix, identifier, NULL);

    struct member *member = g_new(struct member, 1);
    member->texts = g_string_chunk_new(256);
    member->type = (struct jfr_type){
        .name = g_string_chunk_insert(member->texts, name),
        .label = label,
        .category = family->base->category,
        .description = member_describe(member, type),
    };
    member_add_fields(member, family->base, type);
    return member;
}

/* A long double holds every integer of 64 bits exactly. */
static long double value_number(const struct value *value)
{
    switch (value->kind) {
    case TACHO_VALUE_INT:
    case TACHO_VALUE_TIME:
    case TACHO_VALUE_DURATION:
        return value->integer;
    case TACHO_VALUE_UINT:
    case TACHO_VALUE_BOOL:
    case TACHO_VALUE_POINTER:
        return value->natural;
    case TACHO_VALUE_DOUBLE:
        return value->real;
    default:
        return NAN;
    }
}

static int64_t value_integer(const struct value *value, enum jfr_kind kind, tacho_format format)
{
    long double number = value_number(value);
    if (kind == JFR_BOOLEAN)
        return number > 0 || number < 0;
    if (kind == JFR_UNSIGNED || kind == JFR_ADDRESS)
        return number >= 0 && number <= UINT64_MAX ? (int64_t)(uint64_t)number : JFR_NO_INTEGER;
    if (kind == JFR_DURATION && value->kind != TACHO_VALUE_DURATION &&
        value->kind != TACHO_VALUE_TIME)
        number *= MAX(unit_ns(format), 1);
    return number >= INT64_MIN && number <= INT64_MAX ? llroundl(number) : JFR_NO_INTEGER;
}

/* Text that it has to make is left in `made`. */
static union jfr_value value_convert(const struct value *value, enum jfr_kind kind,
                                     tacho_format format, char **made)
{
    if (kind <= JFR_ADDRESS)
        return (union jfr_value){.integer = value_integer(value, kind, format)};
    if (kind != JFR_TEXT)
        return (union jfr_value){.real = (double)value_number(value)};
    if (value->kind == TACHO_VALUE_TEXT)
        return (union jfr_value){.text = value->text};
    *made = value->kind == TACHO_VALUE_NULL ? NULL : value_text_new(value);
    return (union jfr_value){.text = *made};
}

static const struct jfr_type *family_find(struct jfr_family *family, const struct marker_type *type,
                                          const struct site *track)
{
    const void *key = track ? (const void *)track : type;
    struct member *member = g_hash_table_lookup(family->members, key);
    if (!member) {
        member = member_new(family, type, track ? track->name : type->name);
        g_hash_table_insert(family->members, (void *)key, member);
    }
    return &member->type;
}

void jfr_family_write(struct jfr_family *family, struct jfr_writer *writer,
                      const union jfr_value *values, const struct payload *payload,
                      const struct site *track)
{
    size_t base_count = family->base->field_count;
    if (!payload->type) {
        jfr_write(writer, family->base, values, base_count);
        return;
    }
    const struct jfr_type *type = family_find(family, payload->type, track);
    g_autofree union jfr_value *all = g_new(union jfr_value, type->field_count);
    g_autofree char **made = g_new0(char *, payload->type->field_count);
    memcpy(all, values, base_count * sizeof *values);
    for (size_t i = 0; i < payload->type->field_count; i++)
        all[base_count + i] = value_convert(&payload->values[i], type->fields[base_count + i].kind,
                                            payload->type->fields[i].format, &made[i]);
    jfr_write(writer, type, all, type->field_count);
    for (size_t i = 0; i < payload->type->field_count; i++)
        g_free(made[i]);
}
