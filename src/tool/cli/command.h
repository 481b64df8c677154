/* The commands of `tacho`. Each has a file of its own and a line in the table below. */
#pragma once

#include "tool/cli/arguments.h"
#include "tool/util/error.h"

enum {
    EXIT_USAGE = 2
};

/* Reads its arguments with arguments_parse(); argv[0] is "tacho NAME". Returns the exit status. If
 * it sets *error, main() prints the message. */
typedef int command_main(int argc, char **argv, GError **error);

/* X(name, summary for `tacho --help`) declares command_NAME. A _ in the name is typed as a space.
 */
#define COMMANDS(X)                                                     \
    X(run, "Record a command and its children")                         \
    X(exec, "Become a command, with the flight recorder on")            \
    X(ps, "List recorded processes, live and dead")                     \
    X(top, "Watch any process: threads, zones, hot functions")          \
    X(tail, "Print the events of a live process as they happen")        \
    X(dump, "Save the stacks and history of a process, live or dead")   \
    X(set, "Show or change the settings of a running process")          \
    X(record, "Record any running process and its descendants")         \
    X(report, "Say where the time went")                                \
    X(why, "Say what made the slow requests slow")                      \
    X(diff, "Say what changed between two recordings")                  \
    X(query, "Run SQL on a recording")                                  \
    X(symbolize, "Add names and lines to a recording from debug files") \
    X(merge, "Join recordings into one")                                \
    X(cut, "Save part of a recording")                                  \
    X(scrub, "Remove private data from a recording")                    \
    X(export, "Convert a recording for another tool")                   \
    NETWORK_COMMANDS(X)

/* These are in a second executable: see forward.c. Command.cmake lists their files. */
#define NETWORK_COMMANDS(X)                                          \
    X(view, "Open a recording in the Firefox Profiler or Perfetto")  \
    X(agent, "Serve metrics and profiles of all recorded processes") \
    X(push, "Send a recording to ClickHouse")                        \
    X(fleet_init, "Create the tables in ClickHouse")                 \
    X(fleet_report, "Say where a fleet's time went")                 \
    X(fleet_diff, "Say what changed between two parts of a fleet")

#define X(name, summary) command_main command_##name;
COMMANDS(X)
#undef X
