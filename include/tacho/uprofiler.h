/* Mozilla's uprofiler interface, through which cubeb, libwebrtc and the sandbox reach the Gecko
 * profiler. Such code keeps its own header and records into Tacho unchanged; this one is for new
 * code, and cannot be included together with Mozilla's.
 *
 * Link with Tacho, or look the functions up with dlsym() on the main program. All work on any
 * thread, and all but uprofiler_get() and the two that register are safe in signal handlers.
 * TACHO_DISABLE does not remove them.
 */
#ifndef TACHO_UPROFILER_H
#define TACHO_UPROFILER_H

#include <tacho/stacks.h>

enum {
    UPROFILER_MAX_ARGUMENTS = 6,
    UPROFILER_MAX_FRAMES = 1024
};

/* What an argument's 64 bits hold. */
enum {
    UPROFILER_TYPE_BOOL = 1, /* in the first byte */
    UPROFILER_TYPE_UINT = 2,
    UPROFILER_TYPE_INT = 3,
    UPROFILER_TYPE_DOUBLE = 4,
    UPROFILER_TYPE_POINTER = 5,
    UPROFILER_TYPE_STRING = 6,
    UPROFILER_TYPE_COPY_STRING = 7 /* the same: Tacho copies both kinds at once */
};

/* Gecko's features that have a meaning in Tacho. */
enum {
    UPROFILER_FEATURE_MAIN_THREAD_IO = 1 << 2,
    UPROFILER_FEATURE_FILE_IO = 1 << 3,
    UPROFILER_FEATURE_ALL_FILE_IO = 1 << 4,
    UPROFILER_FEATURE_NO_MARKER_STACKS = 1 << 5,
    UPROFILER_FEATURE_STACK_WALKING = 1 << 8,
    UPROFILER_FEATURE_NO_STACK_SAMPLING = 1 << 10,
    UPROFILER_FEATURE_NATIVE_ALLOCATIONS = 1 << 11,
    UPROFILER_FEATURE_IPC_MESSAGES = 1 << 12,
    UPROFILER_FEATURE_AUDIO_CALLBACK_TRACING = 1 << 13,
    UPROFILER_FEATURE_CPU_USE = 1 << 14,
    UPROFILER_FEATURE_CPU_USE_OF_ALL_THREADS = 1 << 16,
    UPROFILER_FEATURE_SAMPLING_OF_ALL_THREADS = 1 << 17,
    UPROFILER_FEATURE_MARKERS_OF_ALL_THREADS = 1 << 18,
    UPROFILER_FEATURE_UNREGISTERED_THREADS = 1 << 19,
    UPROFILER_FEATURE_PROCESS_CPU = 1 << 20,
    UPROFILER_FEATURE_MEMORY = 1 << 24,
    UPROFILER_FEATURE_TRACING = 1 << 25,
    UPROFILER_FEATURE_SANDBOX = 1 << 26,
    UPROFILER_FEATURE_FLOWS = 1 << 27
};

/* Innermost frame first. The members have Gecko's names, so that its clients compile. */
struct NativeStack {
    void *mPCs[UPROFILER_MAX_FRAMES];
    void *mSPs[UPROFILER_MAX_FRAMES];
    size_t mCount;
};

/* Each member is the function uprofiler_MEMBER. */
struct UprofilerFuncPtrs {
    void (*register_thread)(const char *name, void *stack_top);
    void (*unregister_thread)(void);
    void (*simple_event_marker)(const char *name, char category, char phase, int num_args,
                                const char **arg_names, const unsigned char *arg_types,
                                const unsigned long long *arg_values);
    void (*simple_event_marker_capture_stack)(const char *name, char category, char phase,
                                              int num_args, const char **arg_names,
                                              const unsigned char *arg_types,
                                              const unsigned long long *arg_values);
    void (*simple_event_marker_with_stack)(const char *name, char category, char phase,
                                           int num_args, const char **arg_names,
                                           const unsigned char *arg_types,
                                           const unsigned long long *arg_values, void *buffer);
    bool (*backtrace_into_buffer)(struct NativeStack *stack, void *buffer);
    void (*native_backtrace)(const void *top, struct NativeStack *stack);
    bool (*is_active)(void);
    bool (*feature_active)(int32_t mask);
};

typedef bool (*uprofiler_getter)(struct UprofilerFuncPtrs *functions);

/* Fills the table. Returns false for NULL. Mozilla's older table ends before `feature_active`, and
 * docs/uprofiler.md says when Tacho can tell that it has been given one. */
TACHO_API bool uprofiler_get(struct UprofilerFuncPtrs *functions);

/* tacho_thread_register() and tacho_thread_unregister(). `stack_top` is ignored. */
TACHO_API void uprofiler_register_thread(const char *name, void *stack_top);
TACHO_API void uprofiler_unregister_thread(void);

/* Records an event. Categories: 'M' Media, 'S' Sandbox, any other Other. Phases: 'B' starts, 'E'
 * ends, 'I' is an instant, 'C' sets gauges, and 'S', 'T' and 'F' start, step and finish an
 * operation that may pass between threads. Text need not outlast the call. */
TACHO_API void uprofiler_simple_event_marker(const char *name, char category, char phase,
                                             int num_args, const char **arg_names,
                                             const unsigned char *arg_types,
                                             const unsigned long long *arg_values);

/* The same, with the caller's stack. */
TACHO_API void uprofiler_simple_event_marker_capture_stack(const char *name, char category,
                                                           char phase, int num_args,
                                                           const char **arg_names,
                                                           const unsigned char *arg_types,
                                                           const unsigned long long *arg_values);

/* The same, with the stack in `buffer`, which stays the caller's. A buffer is a tacho_stack
 * from tacho_stack_capture(), or any other pointer that uprofiler_backtrace_into_buffer() took. */
TACHO_API void uprofiler_simple_event_marker_with_stack(const char *name, char category, char phase,
                                                        int num_args, const char **arg_names,
                                                        const unsigned char *arg_types,
                                                        const unsigned long long *arg_values,
                                                        void *buffer);

/* Replaces the frames in `buffer`, which no other thread may be using. The libraries that `stack`
 * runs through must still be loaded. A buffer that is not a tacho_stack, such as Gecko's, is left
 * untouched: Tacho keeps the frames under its address, for the last 256 such buffers. Returns false
 * while markers are not recorded, and if there is no room. */
TACHO_API bool uprofiler_backtrace_into_buffer(struct NativeStack *stack, void *buffer);

/* Appends the calling thread's frames from mCount on, whether or not anything is recorded. The
 * first is the one whose code address is `top`, or the caller for NULL. If no frame has that
 * address, none is appended. */
TACHO_API void uprofiler_native_backtrace(const void *top, struct NativeStack *stack);

/* tacho_is_active(). */
TACHO_API bool uprofiler_is_active(void);

/* Whether any of these UPROFILER_FEATURE_ bits is on. None is while stopped or paused. */
TACHO_API bool uprofiler_feature_active(int32_t mask);

#endif
