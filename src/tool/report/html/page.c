#include "tool/report/html/page.h"

#include "tool/report/html/escape.h"
#include "tool/util/output.h"

/* From cmake/Page.cmake. */
extern const char PAGE_BEFORE_DATA[];
extern const char PAGE_AFTER_DATA[];

struct html_page *html_page_open(const char *path, GError **error)
{
    struct output *output = output_open(path, error);
    if (!output)
        return NULL;
    struct html_page *page = g_new0(struct html_page, 1);
    page->output = output;
    page->flames = flames_new_by_function();
    page->names = page_names_new();
    page_names_number(page->names, flames_at(page->flames, 0).name); /* the root's is name 0 */
    page->spotlights = spotlights_new();
    page->data = open_memstream(&page->text, &page->size_bytes);
    page->nodes = g_array_set_size(g_array_new(false, true, sizeof(uint32_t)), 1);
    page->numbers = g_hash_table_new(NULL, NULL);
    page->json = json_new(page->data, JSON_COMPACT);
    json_begin_object(page->json);
    return page;
}

uint32_t html_node_number(struct html_page *page, uint32_t node)
{
    uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(page->numbers, GUINT_TO_POINTER(node)));
    if (node != 0 && number == 0) {
        html_node_number(page, flames_at(page->flames, node).parent);
        number = page->nodes->len;
        g_array_append_val(page->nodes, node);
        g_hash_table_insert(page->numbers, GUINT_TO_POINTER(node), GUINT_TO_POINTER(number));
    }
    return number;
}

void html_put_layer(struct html_page *page, const char *key, GHashTable *layer)
{
    uint32_t node;
    uint64_t weight;
    json_put_array(page->json, key);
    LAYER_EACH(layer, node, weight) {
        json_uint(page->json, html_node_number(page, node));
        json_uint(page->json, weight);
    }
    json_end_array(page->json);
}

static void put_tree(struct html_page *page, struct json *json)
{
    json_put_array(json, "nodes");
    for (guint i = 0; i < page->nodes->len; i++) {
        struct flame_node node = flames_at(page->flames, g_array_index(page->nodes, uint32_t, i));
        json_uint(json, i - html_node_number(page, node.parent));
        json_uint(json, page_names_number(page->names, node.name));
    }
    json_end_array(json);
    page_names_write(page->names, json);
}

size_t html_page_bytes(struct html_page *page)
{
    g_autofree char *tree = NULL;
    size_t tree_bytes;
    FILE *stream = open_memstream(&tree, &tree_bytes);
    struct json *json = json_new(stream, JSON_COMPACT);
    json_begin_object(json);
    put_tree(page, json);
    json_end_object(json);
    json_finish(json);
    fclose(stream);
    fflush(page->data);
    return strlen(PAGE_BEFORE_DATA) + html_escaped_bytes(page->text) + html_escaped_bytes(tree) +
           strlen(PAGE_AFTER_DATA);
}

struct page_mark html_page_mark(const struct html_page *page)
{
    return (struct page_mark){page->nodes->len, page_names_count(page->names)};
}

void html_page_rewind(struct html_page *page, struct page_mark mark)
{
    for (guint i = mark.nodes; i < page->nodes->len; i++)
        g_hash_table_remove(page->numbers,
                            GUINT_TO_POINTER(g_array_index(page->nodes, uint32_t, i)));
    g_array_set_size(page->nodes, mark.nodes);
    page_names_truncate(page->names, mark.names);
}

static void page_write(FILE *stream, const char *data)
{
    fputs(PAGE_BEFORE_DATA, stream);
    html_escaped_write(stream, data);
    fputs(PAGE_AFTER_DATA, stream);
}

bool html_page_close(struct html_page *page, bool is_whole, GError **error)
{
    put_tree(page, page->json);
    json_end_object(page->json);
    json_finish(page->json);
    fclose(page->data);
    if (is_whole) {
        page_write(output_stream(page->output), page->text);
        is_whole = output_commit(page->output, error);
    } else {
        output_abort(page->output);
    }
    free(page->text);
    page_names_free(page->names);
    flames_free(page->flames);
    g_ptr_array_unref(page->spotlights);
    g_array_unref(page->nodes);
    g_hash_table_destroy(page->numbers);
    g_free(page);
    return is_whole;
}
