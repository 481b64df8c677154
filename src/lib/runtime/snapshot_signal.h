/* The signal that asks for a snapshot. */
#pragma once

/* Takes the signal, unless the program handles it, and gives back the one taken before. 0 is none.
 * Under the profiler's lock. */
void snapshot_signal_configure(int signal, int sampler_signal);
