/* The settings grammar: spellings, refusals, rules for sites, and writing back. */
#include "common/settings/settings.h"
#include "common/format/region.h"

#include <glib.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static char error[SETTINGS_ERROR_BYTES];

static bool parse(struct settings *settings, const char *text)
{
    settings_init(settings);
    return settings_parse(settings, text, error);
}

static struct settings parsed(const char *text)
{
    struct settings settings;
    if (!parse(&settings, text))
        fail_msg("%s", error);
    return settings;
}

static void assert_same(const char *clean, const char *typed)
{
    struct settings a = parsed(clean);
    struct settings b = parsed(typed);
    if (memcmp((const char *)&a, (const char *)&b, sizeof a) != 0)
        fail_msg("'%s' differs from '%s'", typed, clean);
}

static void assert_refused(const char *text, const char *reason)
{
    struct settings settings;
    if (parse(&settings, text) || !strstr(error, reason))
        fail_msg("'%s' gave \"%s\", not \"%s\"", text, error, reason);
}

static void values_are_read(G_GNUC_UNUSED void **state)
{
    struct settings settings =
        parsed("off,rate=250,size=32M,signal=RTMIN+3,service=off,a.b.threshold=1.5s");
    assert_false(settings.on);
    assert_int_equal(settings.rate_hz, 250);
    assert_int_equal(settings.size_bytes, 32 << 20);
    assert_int_equal(settings.signal, SIGRTMIN + 3);
    assert_false(settings.service);
    assert_int_equal(settings_for_site(&settings, "a.b", "", "").threshold_ns, 1500000000);
}

static void spellings_agree(G_GNUC_UNUSED void **state)
{
    static const char *const GROUPS[][10] = {
        {"", "on", "ON", "1", "true", "Yes", " , ,\n", "off,on", "# rate=5"},
        {"off", "OFF", "0", "false", "no\r\n"},
        {"rate=1000", "RATE = 1 kHz", "rate=1k", "rate=1000Hz,", "rate=1000/s", "rate='1000'",
         "rate=5,rate=1000"},
        {"rate=0", "rate=OFF"},
        {"stack_depth=64", "Stack_Depth = 64 Frames", "stack_depth=064", "stack_depth='64'\r\n"},
        {"", "stack_depth=1024"},
        {"rate=1500", "rate=1.5kHz"},
        {"size=32M", "size=32\u00a0MB", "\u00a0 \u00a0size\u00a0=\u00a032M \u00a0"},
        {"a.threshold=5ms", "'a'\u00a0.threshold=\u00a0'5ms'\u00a0\n"},
        {"size=32M", "size=32MB", "size=32 MiB", "size=32m", "size=32768K", "size=33554432"},
        {"signal=USR2", "signal=SIGUSR2", "signal=usr2", "signal=12"},
        {"signal=RTMIN+3", "signal=sigrtmin + 3", "signal=37", "signal=RTMAX-27"},
        {"signal=IO", "signal=SIGPOLL"},
        {"a.threshold=5ms", "a.Threshold = 5 MS", "a.threshold=5000us", "a.threshold=5000µs",
         "a.threshold=5000μs", "a.threshold=.005s", "\"a\".threshold=5ms", "'a' . threshold=5ms"},
        {"a.throttle=1000/s", "a.throttle=1000", "a.throttle = 1 kHz", "a.Throttle=1000 / S",
         "a.throttle=1k/s", "a.throttle=1000/sec"},
        {"rate=1000", "rate=5,a.stack=on,a.period=1s,rate=1000,A.stack=default,a.period=DEFAULT"},
        {"profile", "PROFILE", "preset=profile", "default,preset = 'Profile'"},
        {"", "default", "profile,default", "a.enabled=default"},
        {"paused=on", "paused", "Paused"},
        {"a.threshold=0", "a.threshold=0ms"},
        {"cache miss.enabled=off", " \"cache miss\".enabled=0"},
        {"rate=5,size=2M", "rate=5\nsize=2M\n", "rate=5\rsize=2M",
         "\xef\xbb\xbfrate=5\r\n\r\n# a note, with a comma\r\nsize=2M # small\r\n"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(GROUPS); i++)
        for (size_t j = 1; GROUPS[i][j]; j++)
            assert_same(GROUPS[i][0], GROUPS[i][j]);
}

static void mistakes_are_explained(G_GNUC_UNUSED void **state)
{
    static const char *const CASES[][2] = {
        {"size=2M,raet=5", "'raet=5': there is no such key; did you mean 'rate'?"},
        {"a.treshold=1ms", "did you mean 'threshold'?"},
        {"onn", "did you mean 'on'?"},
        {"frequency=5", "one of rate, "},
        {"rate", "no value"},
        {"rate=", "not a rate"},
        {"rate=-1", "not a rate"},
        {"rate=1.000", "whole number"},
        {"rate=1,000", "'000'"},
        {"rate=10001", "at most 10000"},
        {"rate=4294967297", "at most 10000"},
        {"rate=5 size=2M", "commas"},
        {"rate=5;size=2M", "commas"},
        {"stack_depth=0", "from 1 to 1024"},
        {"stack_depth=1025", "from 1 to 1024"},
        {"stack_depth=4294967297", "from 1 to 1024"},
        {"stack_depth=1.000", "whole number"},
        {"stack_depth=1,000", "'000'"},
        {"stack_depth=off", "count of frames"},
        {"stack-depth=8", "did you mean 'stack_depth'?"},
        {"size=32", "with its unit"},
        {"size=3G", "1M to 2G"},
        {"size=99999999999999999T", "too large"},
        {"a.threshold=5", "needs a unit"},
        {"a.threshold=1,5ms", "needs a unit"},
        {"a.threshold=5 parsecs", "not a duration"},
        {"a.throttle=0", "off for no limit"},
        {"a.throttle=5ms", "a second"},
        {"a.period=10us", "at least 1ms"},
        {"threshold=5ms", "NAME."},
        {"a.rate=5", "whole process"},
        {"service=maybe", "on or off"},
        {"signal=KILL", "spare"},
        {"signal=SEGV", "spare"},
        {"signal=32", "spare"},
        {"signal=0", "not a signal"},
        {"signal=RTMIN+99", "not a signal"},
        {"signal=RTMAX-50", "not a signal"},
        {"\"a.enabled=off", "never closed"},
        {"\"rate=5\"", "only a name"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++)
        assert_refused(CASES[i][0], CASES[i][1]);
}

static char *rules_text(int count, int name_bytes)
{
    GString *text = g_string_new(NULL);
    for (int i = 0; i < count; i++)
        g_string_append_printf(text, "%0*d.enabled=off,", name_bytes, i);
    return g_string_free(text, false);
}

static void limits_are_stated(G_GNUC_UNUSED void **state)
{
    g_autofree char *most = rules_text(SETTINGS_MAX_RULES, 20);
    g_autofree char *too_many = rules_text(SETTINGS_MAX_RULES + 1, 2);
    g_autofree char *longest = rules_text(1, SETTINGS_NAME_BYTES - 1);
    g_autofree char *too_long = rules_text(1, SETTINGS_NAME_BYTES);
    g_autofree char *too_much = rules_text(SETTINGS_MAX_RULES, 100);
    assert_int_equal(parsed(most).rule_count, SETTINGS_MAX_RULES);
    assert_int_equal(parsed(longest).rule_count, 1);
    assert_refused(too_many, "at most 64 names");
    assert_refused(too_long, "at most 127 bytes");
    assert_refused(too_much, "the limit is 4095");
}

static void the_closest_rule_wins(G_GNUC_UNUSED void **state)
{
    struct settings settings =
        parsed("Read.threshold=3ns,io.threshold=2ns,*.threshold=1ns,io.enabled=off");
    assert_int_equal(settings_for_site(&settings, "read", "", "io").threshold_ns, 3);
    assert_int_equal(settings_for_site(&settings, "write", "", "io").threshold_ns, 2);
    assert_int_equal(settings_for_site(&settings, "reader", "", "").threshold_ns, 1);
    assert_false(settings_for_site(&settings, "read", "", "io").enabled);
    assert_true(settings_for_site(&settings, "read", "", "").enabled);
    assert_int_equal(settings_for_site(&settings, "read", "", "").given, RULE_THRESHOLD);
}

static void whatever_parses_is_written_back(G_GNUC_UNUSED void **state)
{
    g_auto(GStrv) pieces = g_strsplit("a|B|.|,|\"|'|\\| |=|#|\n|*|é|\xef\xbb\xbf|.enabled=no,|"
                                      ".threshold=1.5us,|\".enabled=1,|size=1.7G,|signal=RTMAX,",
                                      "|", -1);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int with_rules = 0;
    for (int i = 0; i < 50000; i++) {
        g_autoptr(GString) text = g_string_new(NULL);
        for (int n = g_rand_int_range(random, 1, 7); n > 0; n--)
            g_string_append(text, pieces[g_rand_int_range(random, 0, (int)g_strv_length(pieces))]);
        struct settings settings;
        if (!parse(&settings, text->str))
            continue;
        char written[REGION_SETTINGS_BYTES];
        settings_format(&settings, written, sizeof written);
        assert_same(text->str, written);
        with_rules += settings.rule_count > 0;
    }
    assert_true(with_rules > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_read),        cmocka_unit_test(spellings_agree),
        cmocka_unit_test(mistakes_are_explained), cmocka_unit_test(limits_are_stated),
        cmocka_unit_test(the_closest_rule_wins),  cmocka_unit_test(whatever_parses_is_written_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
