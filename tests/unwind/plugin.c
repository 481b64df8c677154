/* A library whose builds differ only in the size of one frame: same addresses, other rules. */

int plugin_call(void (*callback)(void));

int plugin_call(void (*callback)(void))
{
    volatile char bytes[FRAME_BYTES];
    bytes[0] = 0;
    callback();
    return bytes[0];
}
