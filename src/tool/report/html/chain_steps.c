#include "tool/report/html/chain_steps.h"

#include "tool/report/text/chain.h"
#include "tool/report/text/place.h"
#include "tool/util/text.h"

enum {
    MAX_HOPS = 12 /* of a longer chain, the first of them and the root are steps */
};

struct spotlight *spotlights_add_instance(GPtrArray *spotlights, const char *lead,
                                          const struct why_instance *instance)
{
    g_autofree char *title = g_strdup_printf("%s%s, %s", lead, instance->site->name,
                                             text_duration(instance->duration_ns).text);
    return spotlights_add(spotlights, title, instance->start_ns,
                          instance->start_ns + instance->duration_ns);
}

static void add_own_step(struct spotlight *spotlight, const struct why_example *example,
                         const struct why_place *place, const struct why_chain *chain)
{
    g_autoptr(GString) text = g_string_new(NULL);
    place_append(text, place);
    if (chain)
        chain_append_awaited(text, chain, 0);
    spotlight_add_step(spotlight, example->thread, example->from_ns, example->to_ns, text->str);
}

void spotlight_add_chain(struct spotlight *spotlight, const struct why_example *example,
                         const struct why_place *place, const struct why_chain *chain)
{
    add_own_step(spotlight, example, place, chain);
    for (guint i = 0; chain && i < chain->hops->len; i++) {
        const struct why_hop *hop = chain_hop(chain, i);
        if (!hop->thread || (i >= MAX_HOPS - 1 && hop != chain_root(chain)))
            continue;
        g_autofree char *text = chain_words_hop(chain, i);
        spotlight_add_step(spotlight, hop->thread, example->root_from_ns, example->root_to_ns,
                           text);
    }
}

void keys_of_spotlight(struct json *json, const struct spotlight *spotlight)
{
    json_put_uint(json, "spot", spotlight->index);
    json_put_array(json, "steps");
    const struct process *last = NULL;
    for (guint i = 0; i < spotlight->steps->len; i++) {
        const struct spotlight_step *step =
            &g_array_index(spotlight->steps, struct spotlight_step, i);
        g_autofree char *who = thread_words(step->thread, last && last != step->thread->process);
        last = step->thread->process;
        json_begin_object(json);
        json_put_string(json, "who", who);
        json_put_string(json, "text", step->text);
        json_end_object(json);
    }
    json_end_array(json);
}
