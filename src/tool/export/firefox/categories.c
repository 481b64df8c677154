/* Categories, their colours and their subcategories. Subcategory 0 stands for none. */
#include "tool/export/firefox/categories.h"

/* The viewer's categories have no ink or teal, so those get the nearest that it has. */
static const char *const color_names[] = {
    [TACHO_COLOR_GREY] = "grey",       [TACHO_COLOR_BLUE] = "blue",
    [TACHO_COLOR_GREEN] = "green",     [TACHO_COLOR_INK] = "darkgrey",
    [TACHO_COLOR_MAGENTA] = "magenta", [TACHO_COLOR_ORANGE] = "orange",
    [TACHO_COLOR_PURPLE] = "purple",   [TACHO_COLOR_RED] = "red",
    [TACHO_COLOR_TEAL] = "lightblue",  [TACHO_COLOR_YELLOW] = "yellow",
};

static const struct category warning_category = {.name = "Tacho", .color = TACHO_COLOR_RED};

static guint categories_count(const struct categories *categories)
{
    return categories->recorded->len + 2;
}

struct categories categories_new(const struct recording *recording)
{
    struct categories categories = {.recorded = recording->categories};
    categories.subcategories = g_new(struct strings, categories_count(&categories));
    for (guint i = 0; i < categories_count(&categories); i++) {
        categories.subcategories[i] = strings_new();
        strings_index(&categories.subcategories[i], "Other");
    }
    for (guint i = 0; i < recording->sites->len; i++)
        categories_subcategory_index(&categories, recording->sites->pdata[i]);
    return categories;
}

void categories_clear(struct categories *categories)
{
    for (guint i = 0; i < categories_count(categories); i++)
        strings_clear(&categories->subcategories[i]);
    g_free(categories->subcategories);
}

int32_t categories_warning_index(const struct categories *categories)
{
    return categories->recorded->len;
}

int32_t categories_idle_index(const struct categories *categories)
{
    return categories_warning_index(categories) + 1;
}

int32_t categories_subcategory_index(const struct categories *categories, const struct site *site)
{
    if (!*site->subcategory)
        return 0;
    return strings_index(&categories->subcategories[site->category->index], site->subcategory);
}

void categories_put(struct json *json, const struct categories *categories)
{
    json_put_array(json, "categories");
    for (guint i = 0; i < categories_count(categories); i++) {
        const struct category *category =
            i < categories->recorded->len ? categories->recorded->pdata[i] : &warning_category;
        bool is_known = category->color < G_N_ELEMENTS(color_names);
        const char *color = color_names[is_known ? category->color : TACHO_COLOR_GREY];
        /* By this name and colour the viewer knows what to leave out of its activity graph. */
        bool is_idle = (int32_t)i == categories_idle_index(categories);
        json_begin_object(json);
        json_put_string(json, "name", is_idle ? "Idle" : category->name);
        json_put_string(json, "color", is_idle ? "transparent" : color);
        strings_put(json, "subcategories", &categories->subcategories[i]);
        json_end_object(json);
    }
    json_end_array(json);
}
