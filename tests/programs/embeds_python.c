/* Runs Python in a zone, from the libpython that it is linked with or else that argv[1] names.
 * Python calls back into a second zone. Then it unloads the library and works on. */
#include <dlfcn.h>
#include <stdio.h>
#include <tacho.h>
#include <time.h>

static void native_work(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
        for (volatile int i = 0; i < 100000; i++)
            continue;
}

void host_callback(void)
{
    TACHO_ZONE("inner zone");
    native_work();
}

static int script_run(void *python, const char *script)
{
    TACHO_ZONE("outer zone");
    ((void (*)(void))dlsym(python, "Py_Initialize"))();
    int status = ((int (*)(const char *))dlsym(python, "PyRun_SimpleString"))(script);
    ((void (*)(void))dlsym(python, "Py_Finalize"))();
    return status;
}

static void after_unload(void)
{
    native_work();
    puts("done");
}

int main(int argc, char **argv)
{
    void *python = dlopen(argv[1][0] != '\0' ? argv[1] : NULL, RTLD_NOW | RTLD_GLOBAL);
    /* Without the preload library, the service thread finds it within a second, or at a save. */
    tacho_save("early.tacho");
    if (argc != 3 || python == NULL || script_run(python, argv[2]) != 0)
        return 1;
    dlclose(python);
    after_unload();
    return fflush(stdout) != 0 || getchar() == EOF;
}
