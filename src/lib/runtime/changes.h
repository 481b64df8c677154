/* Keeps a recording honest about settings that changed while it was made. Under the profiler's
 * lock. */
#pragma once

/* Tells the reader how the settings just published differ from those before them. */
void changes_record(void);

/* For a new region. */
void changes_reset(void);
