#include "tool/export/jfr/events.h"

const struct jfr_type JFR_EVENT_SAMPLE = {
    "jdk.ExecutionSample", "Method Profiling Sample", "Profiling",
    "One for each sampling period of CPU time",
    JFR_FIELDS(JFR_START_FIELD, {"sampledThread", JFR_THREAD, "Thread"}, JFR_STACK_FIELD,
               {"state", JFR_THREAD_STATE, "Thread State"})};

const struct jfr_type JFR_EVENT_WAIT = {
    "tacho.Wait", "Off the CPU", "Profiling", NULL,
    JFR_FIELDS(JFR_START_FIELD, JFR_DURATION_FIELD, JFR_THREAD_FIELD, JFR_STACK_FIELD,
               {"state", JFR_NAME, "State"}, {"call", JFR_NAME, "System Call"})};

const struct jfr_type JFR_EVENT_ZONE = {
    "tacho.Zone", "Zone", "Zones", NULL,
    JFR_FIELDS(JFR_START_FIELD, JFR_DURATION_FIELD, JFR_THREAD_FIELD, {"name", JFR_NAME, "Name"},
               {"category", JFR_NAME, "Category"}, {"context", JFR_UNSIGNED, "Context"},
               {"open", JFR_BOOLEAN, "Had Not Ended"})};

const struct jfr_type JFR_EVENT_TOTAL = {
    "tacho.Total", "Total", "Zones", "Every call of the whole run, recorded or not",
    JFR_FIELDS(JFR_START_FIELD, {"process", JFR_PROCESS, "Process"}, {"name", JFR_NAME, "Name"},
               {"calls", JFR_LONG, "Calls"}, {"total", JFR_DURATION, "Total"},
               {"max", JFR_DURATION, "Longest"})};

const struct jfr_type JFR_EVENT_MARKER = {
    "tacho.Marker", "Marker", "Markers", NULL,
    JFR_FIELDS(JFR_START_FIELD, JFR_DURATION_FIELD, JFR_THREAD_FIELD, JFR_STACK_FIELD,
               {"name", JFR_TEXT, "Name"}, {"category", JFR_NAME, "Category"},
               {"context", JFR_UNSIGNED, "Context"}, {"flow", JFR_UNSIGNED, "Flow"},
               {"phase", JFR_NAME, "Phase"})};

const struct jfr_type JFR_EVENT_TRACK = {
    "tacho.Track", "Track", "Gauges and Counters", NULL,
    JFR_FIELDS(JFR_START_FIELD, JFR_THREAD_FIELD, {"name", JFR_NAME, "Name"})};

const struct jfr_type JFR_EVENT_THREAD_START = {
    "jdk.ThreadStart", "Thread Start", "Threads", NULL,
    JFR_FIELDS(JFR_START_FIELD, JFR_THREAD_FIELD, JFR_STACK_FIELD,
               {"thread", JFR_THREAD, "New Thread"},
               {"parentThread", JFR_THREAD, "Parent Thread"})};

const struct jfr_type JFR_EVENT_THREAD_END = {
    "jdk.ThreadEnd", "Thread End", "Threads", NULL,
    JFR_FIELDS(JFR_START_FIELD, JFR_THREAD_FIELD, {"thread", JFR_THREAD, "Thread"})};

const struct jfr_type JFR_EVENT_FIBER_START = {
    "jdk.VirtualThreadStart", "Fiber Start", "Threads", NULL,
    JFR_FIELDS(JFR_START_FIELD, JFR_THREAD_FIELD, JFR_STACK_FIELD,
               {"javaThreadId", JFR_LONG, "Thread Id"})};

const struct jfr_type JFR_EVENT_FIBER_END = {
    "jdk.VirtualThreadEnd", "Fiber End", "Threads", NULL,
    JFR_FIELDS(JFR_START_FIELD, JFR_THREAD_FIELD, {"javaThreadId", JFR_LONG, "Thread Id"})};

const struct jfr_type JFR_EVENT_FIBER_STATE = {
    "tacho.FiberState", "Fiber State", "Threads", NULL,
    JFR_FIELDS(JFR_START_FIELD, JFR_DURATION_FIELD, JFR_THREAD_FIELD, {"state", JFR_NAME, "State"},
               {"carrierThread", JFR_THREAD, "Carrier"})};

const struct jfr_type JFR_EVENT_THREAD_LOAD = {
    "jdk.ThreadCPULoad", "Thread CPU Load", "Usage", "Shares of one CPU",
    JFR_FIELDS(JFR_START_FIELD, JFR_THREAD_FIELD, {"user", JFR_LOAD, "User Mode CPU Load"},
               {"system", JFR_LOAD, "System Mode CPU Load"})};

const struct jfr_type JFR_EVENT_PROCESS_USAGE = {
    "tacho.ProcessUsage", "Process Usage", "Usage", "Loads are shares of one CPU",
    JFR_FIELDS(JFR_START_FIELD, JFR_DURATION_FIELD, {"process", JFR_PROCESS, "Process"},
               {"user", JFR_LOAD, "User Mode CPU Load"},
               {"system", JFR_LOAD, "System Mode CPU Load"}, {"resident", JFR_BYTES, "Resident"},
               {"minorFaults", JFR_LONG, "Minor Faults"},
               {"majorFaults", JFR_LONG, "Major Faults"})};

const struct jfr_type JFR_EVENT_LOSS = {
    "jdk.DataLoss", "Data Loss", "Recording", "Counted in records, not bytes",
    JFR_FIELDS(JFR_START_FIELD, JFR_THREAD_FIELD, {"amount", JFR_LONG, "Records"},
               {"total", JFR_LONG, "Records So Far"}, {"cause", JFR_NAME, "Cause"})};

const struct jfr_type JFR_EVENT_NOTICE = {"tacho.Notice", "Notice", "Recording", NULL,
                                          JFR_FIELDS(JFR_START_FIELD, {"text", JFR_TEXT, "Text"})};
