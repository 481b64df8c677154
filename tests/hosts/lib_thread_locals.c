/* A library whose thread-local data the loader allocates on first use. */

int thread_locals_touch(void);

static _Thread_local char block[4096];

int thread_locals_touch(void)
{
    return ++block[100];
}
