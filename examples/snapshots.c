/* A game loop that saves the moments around its one slow frame.
 *
 *     TACHO_DIR=spikes ./snapshots
 *     tacho report spikes/snapshots.*.tacho
 */
#include <stdio.h>
#include <tacho.h>
#include <time.h>

static inline __attribute__((always_inline)) void compute_ms(clock_t duration_ms)
{
    for (clock_t end = clock() + duration_ms * CLOCKS_PER_SEC / 1000; clock() < end;)
        for (volatile int i = 0; i < 50000; i++)
            continue;
}

static __attribute__((noinline)) void draw(void)
{
    compute_ms(2);
}

static __attribute__((noinline)) void load_level(void)
{
    compute_ms(80);
}

int main(void)
{
    if (tacho_start("rate=1000, frame.budget=33ms, snapshot_before=2s") != 0)
        fprintf(stderr, "not recording: %s\n", tacho_error());

    for (int frame = 0; frame < 100; frame++) {
        TACHO_ZONE("frame");
        if (frame == 70)
            load_level();
        draw();
    }
    return 0;
}
