/* One link in a chain of calls. It is compiled several times, with -DNAME and other flags. */
typedef void relay(void **rest);

__attribute__((noinline)) void NAME(void **rest)
{
    volatile char frame[200];
    frame[0] = 1;
    ((relay *)rest[0])(rest + 1);
    frame[1] = frame[0];
}
