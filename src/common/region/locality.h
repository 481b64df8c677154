/* Whether what a region says about its process means the same to the one who reads it. */
#pragma once

#include "common/format/region.h"

/* It ran since this machine last started, so its clocks are the caller's. */
bool identity_is_of_this_boot(const struct process_identity *identity);

/* Its PID is one of the caller's, too. */
bool identity_is_local(const struct process_identity *identity);
