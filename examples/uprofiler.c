/* An audio loop that reports to whichever profiler the process has, as code inside Firefox does. It
 * is not linked with Tacho.
 *
 *     tacho run -o audio.tacho -- ./uprofiler
 *     tacho query audio.tacho 'select thread, name, duration_ns, data from markers'
 */
#include <dlfcn.h>
#include <stdio.h>
#include <tacho/uprofiler.h>
#include <unistd.h>

static struct UprofilerFuncPtrs profiler;

static void trace(const char *name, char phase, unsigned long long frames)
{
    const char *names[] = {"frames"};
    const unsigned char types[] = {UPROFILER_TYPE_UINT};
    if (profiler.simple_event_marker)
        profiler.simple_event_marker(name, 'M', phase, 1, names, types, &frames);
}

int main(void)
{
    uprofiler_getter get;
    *(void **)&get = dlsym(dlopen(NULL, RTLD_NOW), "uprofiler_get");
    if (get && get(&profiler))
        profiler.register_thread("AudioCallback", NULL);
    else
        puts("no profiler");

    for (unsigned long long frames = 128; frames <= 512; frames *= 2) {
        trace("mix", 'B', frames);
        usleep(1000);
        trace("mix", 'E', frames);
        trace("buffered", 'C', frames);
    }
    return 0;
}
