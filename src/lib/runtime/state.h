/* Answers the program's questions about the recorder, without a lock. */
#pragma once

#include "common/settings/settings.h"

/* Call once the settings are in force. */
void state_publish(const struct settings *settings);

/* Whether a filter chooses the threads for TACHO_FEATURE_CPU_SAMPLES or TACHO_FEATURE_MARKERS. */
bool state_filters_threads(uint32_t feature);
