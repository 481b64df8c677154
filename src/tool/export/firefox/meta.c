/* The profile's `meta`: versions, units, and what the viewer's Profile Info panel shows. */
#include "tool/export/firefox/profile.h"
#include "tool/export/warnings.h"

/* Viewers upgrade older versions and refuse newer ones, so these should trail theirs. */
enum {
    GECKO_VERSION = 36,
    PROCESSED_VERSION = 70
};

static void put_times(struct json *json, const struct firefox_profile *profile)
{
    put_ms(json, "interval", profile->samples.period_ns);
    put_ms(json, "startTime", profile->recording->start_unix_ns);
    put_ms(json, "profilingStartTime", profile->start_ns);
    put_ms(json, "profilingEndTime", profile->end_ns);

    json_put_object(json, "sampleUnits");
    json_put_string(json, "time", "ms");
    json_put_string(json, "eventDelay", "ms");
    json_put_string(json, "threadCPUDelta", "ns");
    json_end_object(json);
}

static void put_program(struct json *json, const struct firefox_profile *profile)
{
    const struct process *first = NULL;
    const GPtrArray *processes = profile->recording->processes;
    for (guint i = 0; i < processes->len && !first; i++) {
        if (scope_has_process(profile->scope, processes->pdata[i]))
            first = processes->pdata[i];
    }
    json_put_string(json, "product", first ? first->name : "");
    json_put_string(json, "arguments", first ? first->command : "");
    json_put_string(json, "importedFrom", "Tacho " TACHO_VERSION_TEXT);
    json_put_string(json, "oscpu", "Linux");
    json_put_int(json, "processType", 0);
}

static void put_warnings(struct json *json, const struct firefox_profile *profile)
{
    g_autoptr(GPtrArray) warnings = warnings_new(profile->recording, profile->scope);
    if (warnings->len == 0)
        return;

    json_put_array(json, "extra");
    json_begin_object(json);
    json_put_string(json, "label", "Incomplete recording");
    json_put_array(json, "entries");
    for (guint i = 0; i < warnings->len; i++) {
        g_autofree char *label = g_strdup_printf("Warning %u", i + 1);
        json_begin_object(json);
        json_put_string(json, "label", label);
        json_put_string(json, "format", "string");
        json_put_string(json, "value", warnings->pdata[i]);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
    json_end_array(json);
}

void meta_put(struct json *json, const struct firefox_profile *profile)
{
    json_put_object(json, "meta");
    json_put_int(json, "version", GECKO_VERSION);
    json_put_int(json, "preprocessedProfileVersion", PROCESSED_VERSION);
    json_put_int(json, "stackwalk", 1);
    /* Otherwise the viewer would send the names of the user's libraries to Mozilla's server. */
    json_put_bool(json, "symbolicated", true);
    json_put_bool(json, "usesOnlyOneStackType", true);
    json_put_bool(json, "sourceCodeIsNotOnSearchfox", true);
    put_times(json, profile);
    put_program(json, profile);
    put_warnings(json, profile);
    categories_put(json, &profile->categories);
    schemas_put(json, &profile->markers.schemas);
    json_end_object(json);
}
