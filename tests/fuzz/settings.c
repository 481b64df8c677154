/* Settings: a refusal has a reason, and what is accepted survives being written and read again. */
#include "common/settings/settings.h"
#include "common/format/region.h"
#include "fuzz.h"

static void round_trip(const struct settings *settings)
{
    static struct settings again;
    char error[SETTINGS_ERROR_BYTES];
    char first[REGION_SETTINGS_BYTES];
    char second[REGION_SETTINGS_BYTES];
    g_assert_true(settings_format(settings, first, sizeof first) < sizeof first);
    settings_init(&again);
    g_assert_true(settings_parse(&again, first, error));
    settings_format(&again, second, sizeof second);
    g_assert_cmpstr(first, ==, second);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct settings settings;
    g_autofree char *text = size > 0 ? g_strndup((const char *)data, size) : g_strdup("");
    if (strcasestr(text, "file"))
        return 0; /* it would open whatever path the fuzzer makes up */
    char error[SETTINGS_ERROR_BYTES] = "";
    settings_init(&settings);
    if (settings_parse(&settings, text, error))
        round_trip(&settings);
    else
        g_assert_true(*error != '\0');
    return 0;
}
