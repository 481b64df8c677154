/* Libraries, with the ids under which a symbol server would know them. */
#include "tool/export/firefox/libraries.h"

#include <string.h>

/* Breakpad reads a build id's first 16 bytes as a GUID, whose first three fields are little-endian,
 * and adds an "age" of 0. A shorter id is padded with zeros. */
static char *breakpad_id_new(const char *build_id)
{
    static const size_t byte_order[] = {3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15};
    size_t id_bytes = strlen(build_id) / 2;
    if (id_bytes == 0)
        return g_strdup("");

    GString *id = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(byte_order); i++)
        g_string_append_len(id, byte_order[i] < id_bytes ? build_id + 2 * byte_order[i] : "00", 2);
    g_string_append_c(id, '0');
    return g_string_free(g_string_ascii_up(id), FALSE);
}

static void write_library(struct json *json, const struct module *module)
{
    g_autofree char *breakpad_id = breakpad_id_new(module->build_id);
    json_begin_object(json);
    json_put_string(json, "name", module->name);
    json_put_string(json, "path", module->path);
    json_put_string(json, "debugName", module->name);
    json_put_string(json, "debugPath", module->path);
    json_put_string(json, "breakpadId", breakpad_id);
    json_put_string(json, "codeId", *module->build_id ? module->build_id : NULL);
    json_put_string(json, "arch", "");
    json_end_object(json);
}

void libraries_put(struct json *json, const struct recording *recording)
{
    json_put_array(json, "libs");
    for (guint i = 0; i < recording->modules->len; i++)
        write_library(json, recording->modules->pdata[i]);
    json_end_array(json);
}
