/* Puts data into the page. */
#pragma once

#include "tool/analysis/flames.h"
#include "tool/report/html/names.h"
#include "tool/report/html/spotlights.h"
#include "tool/util/json.h"

struct html_page {
    struct json *json; /* inside the data's object */
    struct flames *flames;
    struct page_names *names;
    GPtrArray *spotlights;

    struct output *output;
    FILE *data;
    char *text;
    size_t size_bytes;
    GArray *nodes;       /* of the flames, that layers have used */
    GHashTable *numbers; /* their positions in that */
};

/* Fails now if the file could not be written later. */
struct html_page *html_page_open(const char *path, GError **error);

/* Writes the file if `is_whole`, and frees the page. */
bool html_page_close(struct html_page *page, bool is_whole, GError **error);

void html_put_layer(struct html_page *page, const char *key, GHashTable *layer);

/* The number by which the script knows a node of the flames. It puts the node in the page. */
uint32_t html_node_number(struct html_page *page, uint32_t node);

/* The size that the file would have if it were closed now. It takes a pass over all the data. */
size_t html_page_bytes(struct html_page *page);

struct page_mark {
    guint nodes;
    guint names;
};

/* Takes back the nodes and names that were added since the mark. No data may refer to them. */
struct page_mark html_page_mark(const struct html_page *page);
void html_page_rewind(struct html_page *page, struct page_mark mark);
