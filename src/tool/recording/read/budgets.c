#include "tool/recording/read/budgets.h"

#include "common/settings/settings_item.h"

#include <glib.h>

/* Item by item, so that a key from a later version hides nothing. */
uint64_t site_budget_ns(const struct process *process, const struct site *site)
{
    g_autofree struct settings *settings = g_new(struct settings, 1);
    settings_init(settings);
    const char *text = settings_item_find(process->settings);
    for (struct settings_item item; *text && !settings_item_read(&text, &item);
         text = settings_item_find(text)) {
        g_autofree char *source = g_strndup(item.source, item.source_length);
        char error[SETTINGS_ERROR_BYTES];
        if (g_str_equal(item.key, "budget"))
            settings_parse(settings, source, error);
    }
    const char *category = site->category->index != 0 ? site->category->name : "";
    return settings_for_site(settings, site->name, site->type ? site->type->name : "", category)
        .budget_ns;
}
