#include "tool/report/html/findings.h"

#include "tool/report/html/chain_steps.h"
#include "tool/report/text/why.h"

/* NULL if no instance shows it. */
static const struct spotlight *spotlight_of(struct html_page *page, const struct why_cause *cause)
{
    const struct why_chain *chain = cause_heaviest_chain(cause);
    chain = chain && chain->example.instance ? chain : NULL;
    const struct why_example *example = chain ? &chain->example : &cause->example;
    if (!example->instance || cause->is_idle)
        return NULL;
    struct spotlight *spotlight =
        spotlights_add_instance(page->spotlights, "A slow ", example->instance);
    spotlight_add_chain(spotlight, example, &cause->place, chain);
    return spotlight;
}

static void write_cause(struct html_page *page, const struct why_finding *finding,
                        const struct why_cause *cause)
{
    struct json *json = page->json;
    json_begin_object(json);
    const struct spotlight *spotlight = spotlight_of(page, cause);
    json_put_uint_or_null(json, "spot", spotlight, spotlight ? spotlight->index : 0);
    json_put_string(json, "kind", why_kind_name(cause->place.kind));
    json_put_double(json, "share", cause->extra_ns / finding->extra_ns);
    json_put_taken(json, "text", why_words_cause(finding, cause));
    g_autoptr(GArray) details = why_words_details(finding, cause);
    json_put_array(json, "details");
    for (guint i = 0; i < details->len; i++) {
        const struct why_detail *detail = &g_array_index(details, struct why_detail, i);
        json_begin_array(json);
        json_string(json, detail->label);
        json_string(json, detail->text);
        json_end_array(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_finding(struct html_page *page, const struct why_finding *finding)
{
    struct json *json = page->json;
    json_begin_object(json);
    json_put_string(json, "name", finding->name);
    json_put_taken(json, "population", why_words_population(finding));
    json_put_taken(json, "comparison", why_words_comparison(finding));
    json_put_taken(json, "rest", why_words_rest(finding));
    json_put_array(json, "causes");
    for (guint i = 0; i < finding->causes->len; i++)
        write_cause(page, finding, &g_array_index(finding->causes, struct why_cause, i));
    json_end_array(json);
    json_put_array(json, "clues");
    for (guint i = 0; i < finding->correlations->len; i++) {
        g_autofree char *correlation =
            why_words_correlation(&g_array_index(finding->correlations, struct why_correlation, i));
        json_string(json, correlation);
    }
    json_end_array(json);
    put_caveats(json, "caveats", finding->caveats);
    json_end_object(json);
}

/* A recording with nothing to compare has no findings. Other failures recur in the next pass. */
void html_put_findings(struct html_page *page, struct recording *recording,
                       const struct scope *scope)
{
    struct json *json = page->json;
    struct why *why = why_new(recording, scope, &(struct why_question){0}, NULL);
    json_put_array(json, "findings");
    const struct why_finding *worst = why ? why->findings->pdata[0] : NULL;
    if (why && worst->spikes_over_ns > 0) {
        struct why_question question = {worst->name, WHY_DURATION,
                                        .over_ns = worst->spikes_over_ns};
        struct why *spikes = why_new(recording, scope, &question, NULL);
        if (spikes)
            write_finding(page, spikes->findings->pdata[0]);
        g_clear_pointer(&spikes, why_free);
    }
    for (guint i = 0; why && i < why->findings->len; i++)
        write_finding(page, why->findings->pdata[i]);
    json_end_array(json);
    g_clear_pointer(&why, why_free);
}
