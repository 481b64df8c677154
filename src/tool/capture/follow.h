/* Records a command and its descendants with both recorders: from their regions, and from outside.
 * It also decides when the recording is over, which for a daemon is not when the command ends. */
#pragma once

#include "common/format/chunk.h"
#include "common/settings/settings.h"
#include "tool/capture/child.h"
#include "tool/capture/run_directory.h"

enum follow_until {
    UNTIL_DAEMON_ENDS, /* the command's end, unless all that it did was to start a daemon */
    UNTIL_COMMAND_ENDS,
    UNTIL_ALL_END,
};

struct follow_options {
    const char *program;
    const struct settings *settings;
    const struct run_directory *directory;
    struct chunk_sink sink;
    enum follow_until until;
    bool lacks_preload;
};

/* Takes a child that waits before its exec. If the program never ran, has_ended stays false. What
 * it decides about processes that outlive the command, it says on standard error. */
bool follow_child(struct child *child, const struct follow_options *options, GError **error);
