/* Answers the program's questions about the recorder, without a lock. */
#pragma once

#include "common/settings/settings.h"

/* Call once the settings are in force. */
void state_publish(const struct settings *settings);
