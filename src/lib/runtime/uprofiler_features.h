/* Says which of Gecko's features have their like switched on in Tacho. */
#pragma once

#include "common/settings/settings.h"

/* Call once the settings are in force. */
void uprofiler_features_publish(const struct settings *settings);
