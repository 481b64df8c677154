/* A service that does what each line of its input says, and answers "done". */
#include "work.h"

#include <poll.h>
#include <signal.h>
#include <tacho.h>
#include <unistd.h>

static NOINLINE void parse(unsigned duration_ms)
{
    burn_ms(duration_ms);
}

static NOINLINE void render(unsigned duration_ms)
{
    burn_ms(duration_ms);
}

static void serve(unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        TACHO_ZONE("request");
        spin(1000);
    }
    TACHO_GAUGE("queue", count);
}

/* Serves until the next line comes, but no more than a ring of 64M holds. */
static void churn(unsigned steps)
{
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    for (unsigned i = 0; i < 2000000 && (i % 100 != 0 || poll(&input, 1, 0) == 0); i++) {
        TACHO_ZONE("request");
        spin(steps);
    }
}

static void stall(unsigned duration_ms)
{
    TACHO_ZONE_WITH("request", (.context = duration_ms));
    render(duration_ms);
    KEEP_FRAME();
}

#define ZONE(digits)                          \
    do {                                      \
        TACHO_ZONE("a \"zone\"\n'\\" digits); \
    } while (0)
#define GAUGE(digits) TACHO_GAUGE("gauge " digits, level)
#define FIVE(make, digits) \
    make(digits "0");      \
    make(digits "1");      \
    make(digits "2");      \
    make(digits "3");      \
    make(digits "4")
#define TWENTY_FIVE(make, digits) \
    FIVE(make, digits "0");       \
    FIVE(make, digits "1");       \
    FIVE(make, digits "2");       \
    FIVE(make, digits "3");       \
    FIVE(make, digits "4")
#define MANY(make)          \
    TWENTY_FIVE(make, "0"); \
    TWENTY_FIVE(make, "1"); \
    TWENTY_FIVE(make, "2"); \
    TWENTY_FIVE(make, "3"); \
    TWENTY_FIVE(make, "4")

/* NOLINTBEGIN(readability-function-*): it takes 125 names to pass a bound on them. */
static void name_zones(unsigned rounds)
{
    for (unsigned i = 0; i < rounds; i++) {
        MANY(ZONE);
    }
}

static void name_gauges(unsigned level)
{
    MANY(GAUGE);
}
/* NOLINTEND(readability-function-*) */

static void die(unsigned signal_number)
{
    TACHO_ZONE("doomed");
    raise((int)signal_number);
}

int main(void)
{
    static const struct {
        const char *name;
        void (*run)(unsigned);
    } commands[] = {
        {"serve ", serve},     {"parse ", parse}, {"render ", render}, {"stall ", stall},
        {"name ", name_zones}, {"die ", die},     {"churn ", churn},   {"gauge ", name_gauges},
    };
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (char line[64]; fgets(line, sizeof line, stdin) != NULL; puts("done")) {
        for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
            size_t length = strlen(commands[i].name);
            if (strncmp(line, commands[i].name, length) == 0)
                commands[i].run(strtoul(line + length, NULL, 10));
        }
    }
    return EXIT_SUCCESS;
}
