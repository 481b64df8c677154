/* Requests to another host or service, which the Firefox Profiler shows in its Network track.
 * Include <tacho.h> instead.
 *
 *     tacho_network_request request = {.url = url, .method = "GET"};
 *     TACHO_NETWORK_START("fetch", &request);
 *     request.response_start = tacho_now();
 *     request.status = 200;
 *     TACHO_NETWORK_END("fetch", &request);
 *
 * A request is one interval marker on the thread that started it. Requests may overlap, and may end
 * on any thread, under the same name. Safe in signal handlers.
 */
#ifndef TACHO_NETWORK_H
#define TACHO_NETWORK_H

#include <tacho/categories.h>
#include <tacho/markers.h>
#include <tacho/threads.h>

/* Begin with all of it zeroed: zero and NULL stand for "not known". It may be moved. Only the
 * macros read it, so the library never sees its layout. */
typedef struct tacho_network_request {
    const char *url; /* these two are read at the start, and again at the end */
    const char *method;
    const char *content_type;
    uint64_t bytes; /* of the response */
    uint32_t status;
    bool cancelled;

    /* The phases, in their order. */
    tacho_time dns_start, dns_end;
    tacho_time connect_start, connect_end;
    tacho_time tls_start, tls_end;
    tacho_time request_start;
    tacho_time response_start, response_end;

    tacho_time start_;
    tacho_thread_id thread_;
} tacho_network_request;

/* An end pairs with the start that was made at its `start`. */
TACHO_MARKER_TYPE(tacho_network_marker_,
                  ("tacho.network", .category = &tacho_category_network, .chart_label = "{url}",
                   .table_label = "{method} {url} {status}"),
                  TACHO_TIME("start", .label = "Start"),
                  TACHO_TEXT("url", .label = "URL", .format = TACHO_FORMAT_URL, .searchable = true),
                  TACHO_TEXT("method", .label = "Method"),
                  TACHO_TEXT("content_type", .label = "Content type"),
                  TACHO_U64("bytes", .label = "Received", .format = TACHO_FORMAT_BYTES),
                  TACHO_U32("status", .label = "Status"),
                  TACHO_BOOL("cancelled", .label = "Cancelled"), TACHO_TIME("dns_start"),
                  TACHO_TIME("dns_end"), TACHO_TIME("connect_start"), TACHO_TIME("connect_end"),
                  TACHO_TIME("tls_start"), TACHO_TIME("tls_end"), TACHO_TIME("request_start"),
                  TACHO_TIME("response_start"), TACHO_TIME("response_end"));

/* Each takes a string literal and a pointer to a request. The start evaluates the pointer even
 * while nothing is recorded, to forget an earlier use of the request. */
#define TACHO_NETWORK_START(name, request) TACHO_NETWORK_(name, tacho_network_start_, request)
#define TACHO_NETWORK_END(name, request)                       \
    do {                                                       \
        if (TACHO_MARKERS_ON())                                \
            TACHO_NETWORK_(name, tacho_network_end_, request); \
    } while (0)

#ifndef TACHO_DISABLE

#define TACHO_NETWORK_(name, function, request)                                                   \
    do {                                                                                          \
        TACHO_SITE_(tacho_site_here_, TACHO_SITE_MARKER_, TACHO_SITE_OPTIONS_, name, TACHO_NULL_, \
                    &tacho_network_marker_);                                                      \
        function(&tacho_site_here_, request);                                                     \
    } while (0)

TACHO_INLINE_ void tacho_network_start_(tacho_site_ *site, tacho_network_request *request)
{
    request->start_.bits_ = 0;
    request->thread_ = 0;
    if (!TACHO_MARKERS_ON())
        return;
    tacho_marker_options options;
    tacho_options_clear_(&options);
    options.phase = TACHO_PHASE_START;
    options.thread = request->thread_ = tacho_thread_self();
    options.time = request->start_ = tacho_now();
    const tacho_value values[] = {tacho_moment(request->start_), tacho_text(request->url),
                                  tacho_text(request->method)};
    tacho_mark(site, &options, values, sizeof values / sizeof *values);
}

/* It has all that the start had, so it is whole even if that record is gone. */
TACHO_INLINE_ void tacho_network_end_(tacho_site_ *site, const tacho_network_request *request)
{
    tacho_marker_options options;
    tacho_options_clear_(&options);
    options.phase = TACHO_PHASE_END;
    options.thread = request->thread_;
    const tacho_value values[] = {
        tacho_moment(request->start_),
        tacho_text(request->url),
        tacho_text(request->method),
        tacho_text(request->content_type),
        request->bytes ? tacho_uint(request->bytes) : tacho_null(),
        request->status ? tacho_uint(request->status) : tacho_null(),
        request->cancelled ? tacho_bool(true) : tacho_null(),
        tacho_moment(request->dns_start),
        tacho_moment(request->dns_end),
        tacho_moment(request->connect_start),
        tacho_moment(request->connect_end),
        tacho_moment(request->tls_start),
        tacho_moment(request->tls_end),
        tacho_moment(request->request_start),
        tacho_moment(request->response_start),
        tacho_moment(request->response_end),
    };
    tacho_mark(site, &options, values, sizeof values / sizeof *values);
}

#else

#define TACHO_NETWORK_(name, function, request) ((void)sizeof(name), (void)sizeof((request)->url))

#endif

#endif
