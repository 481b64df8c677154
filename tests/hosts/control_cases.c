/* Does what each line of its input says, and answers with one line. */
#include "work.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <tacho.h>
#include <unistd.h>

static void zones_make(long count)
{
    for (long i = 0; i < count; i++) {
        TACHO_ZONE("parse");
    }
}

static void *restart_for_ever(void *unused)
{
    for (;;) {
        tacho_stop();
        tacho_start("on");
        usleep(300);
    }
    return unused;
}

static void on_signal(int number)
{
    (void)number;
}

static void fork_and_go_on(void)
{
    pid_t child = fork();
    if (child != 0) {
        waitpid(child, NULL, 0);
        _exit(0);
    }
}

static const char *obey(const char *verb, const char *rest)
{
    static char settings[4096];
    pthread_t thread;
    if (strcmp(verb, "zones") == 0)
        zones_make(strtol(rest, NULL, 10));
    else if (strcmp(verb, "spin") == 0)
        burn_ms((unsigned)strtol(rest, NULL, 10));
    else if (strcmp(verb, "set") == 0)
        return tacho_set(rest) == 0 ? NULL : tacho_error();
    else if (strcmp(verb, "get") == 0)
        return tacho_get_settings(settings, sizeof settings) == strlen(settings) ? settings : "cut";
    else if (strcmp(verb, "stop") == 0)
        tacho_stop();
    else if (strcmp(verb, "restarts") == 0)
        pthread_create(&thread, NULL, restart_for_ever, NULL);
    else if (strcmp(verb, "handle") == 0)
        (void)signal(SIGURG, on_signal);
    else if (strcmp(verb, "fork") == 0)
        fork_and_go_on();
    return NULL;
}

int main(void)
{
    for (char line[4096]; fgets(line, sizeof line, stdin);) {
        line[strcspn(line, "\n")] = '\0';
        char *rest = line;
        const char *verb = strsep(&rest, " ");
        const char *answer = obey(verb, rest ? rest : "");
        if (answer)
            puts(answer);
        else
            printf("%d\n", getpid());
        (void)fflush(stdout);
    }
    return 0;
}
