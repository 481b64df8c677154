/* URLs in every place that can hold text, and types, keys and names that the Firefox Profiler
 * treats specially. Each URL has the word "secret". */
#include "work.h"

#include <tacho.h>

#define URL "https://secret.example/a?b=c"

static void mark(const char *name, const char *type_name, const char *key, tacho_format format,
                 tacho_value value)
{
    tacho_field field = {.key = key, .format = format};
    tacho_marker_type type = {sizeof type, sizeof field, &field, 1, .name = type_name};
    tacho_mark(&(tacho_marker)TACHO_MARKER_INIT(name, NULL, &type), NULL, &value, 1);
}

static void special_words(void)
{
    static const char *const types[] = {"Text",
                                        "Network",
                                        "IPC",
                                        "PreferenceRead",
                                        "ExtensionText",
                                        "FileIO",
                                        "Log",
                                        "Styles",
                                        "Jank",
                                        "UserTiming",
                                        "GCMajor",
                                        "GCMinor",
                                        "GCSlice",
                                        "tracing",
                                        "__proto__",
                                        "BHR-detected hang",
                                        "CompositorScreenshot"};
    static const char *const keys[] = {
        "name",     "URI",         "prefValue", "isPrivateBrowsing", "type",    "cause",
        "threadId", "constructor", "toString",  "innerWindowID",     "valueOf", "__proto__"};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        for (size_t j = 0; j < sizeof keys / sizeof *keys; j++) {
            mark(types[i], types[i], keys[j], TACHO_FORMAT_URL, tacho_null());
            mark(types[i], types[i], keys[j], TACHO_FORMAT_INTEGER, tacho_int(7));
        }
    }
}

/* Each in a type of its own, and then all in one. */
static void every_value_in_every_format(void)
{
    const tacho_value values[] = {
        tacho_null(),
        tacho_int(7),
        tacho_bool(true),
        tacho_text(""),
        tacho_text(URL),
        tacho_text("fetched " URL " twice"),
        tacho_text("postgres://me:secret@db/x"),
        tacho_text("http://a/f(x)?key=secret"),
    };
    for (tacho_format format = 0; format <= TACHO_FORMAT_DECIMAL; format++) {
        /* The viewer cannot be told to remove the last two from its table of strings. */
        size_t count = sizeof values / sizeof *values - 2 * (format == TACHO_FORMAT_UNIQUE_STRING);
        for (size_t i = 0; i < count; i++) {
            char own[] = {(char)('a' + i), '\0'};
            mark("alone", own, "v", format, values[i]);
            mark("together", "Mixed", "v", format, values[i]);
        }
    }
    mark("relative", "Relative", "v", TACHO_FORMAT_URL, tacho_text("/users?key=secret"));
    mark("path", "Path", "v", TACHO_FORMAT_FILE_PATH, tacho_text("/home/secret/notes.txt"));
}

int main(void)
{
    TACHO_THREAD("get " URL);
    special_words();
    every_value_in_every_format();
    TACHO_MARK_PRINTF("printed", "got %s (%d)", URL, 200);
    TACHO_MARK_TEXT("printed", "plain words");
    TACHO_MARK_TEXT_WITH("no text", (.stack = TACHO_STACK_FULL, .flow = 1), NULL);
    TACHO_MARK_WITH("named", (.name = URL));
    TACHO_GAUGE("level", 1);
    TACHO_ZONE("zone of " URL);
    burn_ms(20);
    return 0;
}
