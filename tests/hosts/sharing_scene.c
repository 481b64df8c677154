/* Records private text in every place that can hold some. With "snapshots" it saves two of itself.
 * With "rounds" it records as many numbered events as each line of input says, and answers each. */
#include "work.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tacho.h>
#include <unistd.h>

TACHO_MARKER_TYPE(fetch, ("Fetch"), TACHO_TEXT("url", .format = TACHO_FORMAT_URL),
                  TACHO_U32("status"), TACHO_TEXT("file", .format = TACHO_FORMAT_FILE_PATH),
                  TACHO_TEXT16("wide", .format = TACHO_FORMAT_URL), TACHO_TEXT("sql"));
TACHO_MARKER_TYPE(login, ("SecretLogin"), TACHO_TEXT("secret_key"));
TACHO_MARKER_TYPE(numbered, ("Numbered"), TACHO_U32("n"));

static void *heir_function(void *unused)
{
    TACHO_MARK("born");
    pthread_setname_np(pthread_self(), "heir");
    TACHO_MARK("renamed");
    return unused;
}

static void *secret_function(void *unused)
{
    pthread_setname_np(pthread_self(), "secret-thread");
    TACHO_ZONE("work");
    TACHO_MARK_PRINTF("note", "%s", "secret-of-thread");
    TACHO_MARK_DATA_WITH("aimed", (.thread = TACHO_MAIN_THREAD), fetch, "", 1, "", u"",
                         "secret-aimed");
    pthread_join(thread_start(heir_function, NULL), NULL);
    burn_ms(30);
    return unused;
}

static void *public_function(void *unused)
{
    pthread_setname_np(pthread_self(), "public");
    TACHO_ZONE("work");
    burn_ms(20);
    return unused;
}

static void serve(unsigned n)
{
    TACHO_ZONE_WITH("request", (.context = n + 1));
    TACHO_MARK_WITH("serving", (.phase = TACHO_PHASE_START));
    TACHO_MARK_DATA_WITH("get", (.stack = TACHO_STACK_FULL), fetch, "example.test/secret-url",
                         200 + n, "secret-file", u"secret-wide", "secret-sql");
    TACHO_MARK_DATA("sign in", login, "secret-password");
    TACHO_MARK_PRINTF("note", "went to %s", "https://example.test/secret-link");
    TACHO_COUNTER("served", 1);
    {
        TACHO_ZONE_DATA("load", fetch, "secret-url", n, "secret-file", u"secret-wide", "");
        TACHO_ZONE("secret-zone");
        burn_ms(1);
    }
    TACHO_MARK_WITH("serving", (.phase = TACHO_PHASE_END));
}

static void run_rounds(void)
{
    TACHO_MARK_PRINTF("note", "%s", "first note");
    unsigned n = 0;
    for (char line[32]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        for (long count = strtol(line, NULL, 10); count > 0; count--) {
            TACHO_ZONE("step");
            TACHO_MARK_DATA("number", numbered, n++);
        }
        burn_ms(20);
        printf("%d\n", getpid());
    }
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "rounds") == 0) {
        run_rounds();
        return 0;
    }
    if (argc > 1 && strcmp(argv[1], "snapshots") == 0) {
        for (unsigned n = 0; n < 100; n++) {
            serve(n);
            REQUIRE(n % 50 < 49 || tacho_save(n < 50 ? "first.tacho" : "second.tacho") == 0);
        }
        return 0;
    }
    TACHO_MARK_WITH("whole", (.phase = TACHO_PHASE_START));
    pthread_join(thread_start(secret_function, NULL), NULL);
    for (unsigned n = 0; n < 200; n++)
        serve(n);
    pthread_join(thread_start(public_function, NULL), NULL);
    TACHO_MARK_WITH("whole", (.phase = TACHO_PHASE_END));
    TACHO_ZONE("unfinished");
    _exit(0);
}
