#include "tool/export/firefox/traffic.h"

#include <inttypes.h>
#include <tacho/ipc.h>

#include "common/format/requests.h"
#include "tool/recording/traffic.h"

enum {
    /* The viewer labels a request by its marker's name, and names are kept in memory. */
    URL_BYTES_MAX = 16 << 20,
    STRING_OVERHEAD_BYTES = 64,
    /* Each takes three times the room, and a server's were recorded without being asked for. */
    SERVED_COUNT_MAX = 100000,
};

/* A process as the other end of messages. */
struct peer {
    const struct process *process;
    const struct peer *next; /* of the same pid, as after `exec` */
    int64_t first_send_ns;
    int64_t last_receive_ns;
};

struct traffic traffic_new(const struct recording *recording, struct markers *markers)
{
    struct traffic traffic = {.markers = markers,
                              .peers = g_new(struct peer, recording->processes->len),
                              .first_peer = g_hash_table_new(NULL, NULL)};
    for (guint i = recording->processes->len; i-- > 0;) {
        const struct process *process = recording->processes->pdata[i];
        void *pid = GUINT_TO_POINTER(process->pid);
        traffic.peers[i] = (struct peer){process, g_hash_table_lookup(traffic.first_peer, pid),
                                         INT64_MAX, INT64_MIN};
        g_hash_table_insert(traffic.first_peer, pid, &traffic.peers[i]);
    }
    return traffic;
}

void traffic_clear(struct traffic *traffic)
{
    g_hash_table_unref(traffic->first_peer);
    g_free(traffic->peers);
}

static bool site_is_served(const struct site *site)
{
    return site->type && g_str_equal(site->type->name, REQUEST_TYPE);
}

static void survey_marker(void *state, const struct marker_event *marker)
{
    struct traffic *traffic = state;
    struct peer *peer = &traffic->peers[marker->thread->process->index];
    struct ipc_step step;
    if (!ipc_step_read(marker, &step))
        traffic->served_count += site_is_served(marker->site);
    else if (step.is_sending)
        peer->first_send_ns = MIN(peer->first_send_ns, marker->start_ns);
    else
        peer->last_receive_ns = MAX(peer->last_receive_ns, marker->start_ns);
}

bool traffic_survey(struct traffic *traffic, struct recording *recording,
                    const struct filter *filter, GError **error)
{
    bool is_needed = false;
    for (guint i = 0; i < recording->sites->len; i++) {
        const struct site *site = recording->sites->pdata[i];
        is_needed |= site_is_served(site) || type_is_ipc(site->type);
    }
    if (is_needed && !recording_read(recording, filter,
                                     &(struct visitor){traffic, .marker = survey_marker}, error))
        return false;
    if (traffic->served_count > SERVED_COUNT_MAX)
        recording_add_notice(recording,
                             "The Network track leaves out " REQUEST_NAME ", since there are over "
                             "100,000. They are among the markers; --from and --to choose fewer.");
    return true;
}

/* Requests. The viewer joins a row that starts one to a later row that stops it, by their id. */

static const struct {
    enum network_field field;
    const char *key;
} phases[] = {
    {NETWORK_DNS_START, "domainLookupStart"},     {NETWORK_DNS_END, "domainLookupEnd"},
    {NETWORK_CONNECT_START, "connectStart"},      {NETWORK_CONNECT_END, "tcpConnectEnd"},
    {NETWORK_TLS_START, "secureConnectionStart"}, {NETWORK_TLS_END, "connectEnd"},
    {NETWORK_REQUEST_START, "requestStart"},      {NETWORK_RESPONSE_START, "responseStart"},
    {NETWORK_RESPONSE_END, "responseEnd"},
};

static void add_number(struct payloads *payloads, const char *key, const struct value *number)
{
    if (number)
        payload_add_double(payloads, key, (double)number->natural);
}

/* The viewer draws each phase up to the next, so one that is out of order is left out. */
static void add_response(struct payloads *payloads, const struct marker_event *marker)
{
    const struct value *type = marker_value(marker, NETWORK_CONTENT_TYPE, TACHO_VALUE_TEXT);
    if (type) {
        g_autofree char *essence = g_strndup(type->text, strcspn(type->text, "; "));
        payload_add_text(payloads, "contentType", essence);
    }
    add_number(payloads, "count", marker_value(marker, NETWORK_BYTES, TACHO_VALUE_UINT));
    add_number(payloads, "responseStatus", marker_value(marker, NETWORK_STATUS, TACHO_VALUE_UINT));

    int64_t latest_ns = marker->phase == MARKER_UNSTARTED ? INT64_MIN : marker->start_ns;
    for (size_t i = 0; i < G_N_ELEMENTS(phases); i++) {
        const struct value *time = marker_value(marker, phases[i].field, TACHO_VALUE_TIME);
        if (time && time->integer >= latest_ns &&
            time->integer <= marker->start_ns + marker->duration_ns) {
            latest_ns = time->integer;
            payload_add_ms(payloads, phases[i].key, latest_ns);
        }
    }
}

static void request_begin(struct traffic *traffic, const struct marker_event *marker,
                          const char *status, const char *uri)
{
    struct payloads *payloads = &traffic->markers->payloads;
    payload_begin(payloads, marker->thread->index);
    payload_add_text(payloads, "type", "Network");
    payload_add_int(payloads, "id", (int64_t)traffic->request_count);
    payload_add_text(payloads, "status", status);
    payload_add_text(payloads, "URI", uri);
    payload_add_ms(payloads, "startTime", marker->start_ns);
    payload_add_ms(payloads, "endTime", marker->start_ns + marker->duration_ns);
}

static void request_add(struct traffic *traffic, const struct marker_event *marker,
                        const char *name, const char *uri)
{
    traffic->request_count++;
    if (marker->phase != MARKER_UNSTARTED) {
        struct marker_event start = *marker;
        start.duration_ns = 0;
        request_begin(traffic, &start, "STATUS_START", uri);
        markers_end_native(traffic->markers, &start, name);
    }
    if (marker->phase == MARKER_UNENDED)
        return;
    struct payloads *payloads = &traffic->markers->payloads;
    bool is_served = site_is_served(marker->site);
    bool is_cancelled = !is_served && marker_value(marker, NETWORK_CANCELLED, TACHO_VALUE_BOOL);
    request_begin(traffic, marker, is_cancelled ? "STATUS_CANCEL" : "STATUS_STOP", uri);
    if (is_served)
        add_number(payloads, "count",
                   marker_value(marker, REQUEST_FIELD_BYTES_OUT, TACHO_VALUE_UINT));
    else
        add_response(payloads, marker);
    markers_end_native(traffic->markers, marker, name);
}

/* A URL that sharing could not remove stays in the ordinary marker, where it can. */
static void fetch_add(struct traffic *traffic, const struct marker_event *marker)
{
    const struct value *given = marker_value(marker, NETWORK_URL, TACHO_VALUE_TEXT);
    g_autofree char *url = given ? url_removable_new(given->text) : NULL;
    if (!url || traffic->url_bytes > URL_BYTES_MAX) {
        request_add(traffic, marker, marker->name, url ?: marker->name);
        return;
    }
    g_autofree char *name = g_strdup_printf("%s: %s", marker->name, url);
    guint string_count = traffic->markers->strings->texts->len;
    request_add(traffic, marker, name, url);
    if (traffic->markers->strings->texts->len > string_count)
        traffic->url_bytes += strlen(name) + STRING_OVERHEAD_BYTES;
}

static void served_add(struct traffic *traffic, const struct marker_event *marker)
{
    const struct value *fd = marker_value(marker, REQUEST_FIELD_FD, TACHO_VALUE_INT);
    g_autofree char *name = fd ? g_strdup_printf("%s on fd %" PRId64, marker->name, fd->integer)
                               : g_strdup(marker->name);
    request_add(traffic, marker, name, name);
}

/* Messages. The viewer joins the steps that have the same two pids, name and number. */

/* A message can wait in a pipe while its receiver is yet to `exec`, or its sender has done so. */
static const struct process *other_process(const struct traffic *traffic,
                                           const struct ipc_step *step, int64_t time_ns)
{
    const struct peer *peer =
        g_hash_table_lookup(traffic->first_peer, GUINT_TO_POINTER(step->other_pid));
    const struct process *alive = NULL;
    const struct process *sender = NULL;
    for (; peer; peer = peer->next) {
        if (step->is_sending && peer->last_receive_ns >= time_ns)
            return peer->process;
        if (!step->is_sending && peer->first_send_ns <= time_ns)
            sender = peer->process;
        if (!alive || peer->process->start_ns <= time_ns)
            alive = peer->process;
    }
    return sender ?: alive;
}

static void message_add(struct traffic *traffic, const struct marker_event *marker,
                        const struct ipc_step *step)
{
    static const char *const phase_names[] = {
        [TACHO_IPC_SEND] = "endpoint",         [TACHO_IPC_WRITE_START] = "transferStart",
        [TACHO_IPC_WRITE_END] = "transferEnd", [TACHO_IPC_READ_END] = "transferEnd",
        [TACHO_IPC_RECEIVE] = "endpoint",
    };
    struct markers *markers = traffic->markers;
    const struct process *other = other_process(traffic, step, marker->start_ns);
    g_autofree char *unrecorded_pid = g_strdup_printf("%" PRIu32, step->other_pid);
    g_autofree char *name = urls_removed_new(marker->name);
    /* The viewer passes over a thread whose id is no number. */
    struct marker_event placed = *marker;
    if (marker->thread->is_fiber && marker->carrier)
        placed.thread = marker->carrier;

    struct payloads *payloads = &markers->payloads;
    payload_begin(payloads, placed.thread->index);
    payload_add_text(payloads, "type", "IPC");
    payload_add_text(payloads, "messageType", name);
    value_add(payloads, markers->strings, "messageSeqno",
              &(struct field){.format = TACHO_FORMAT_INTEGER},
              &(struct value){TACHO_VALUE_UINT, .natural = step->number});
    payload_add_text(payloads, "otherPid",
                     other ? markers->ids->pids->pdata[other->index] : unrecorded_pid);
    payload_add_text(payloads, "direction", step->is_sending ? "sending" : "receiving");
    payload_add_text(payloads, "phase", phase_names[step->step]);
    payload_add_bool(payloads, "sync", step->is_sync);
    payload_add_ms(payloads, "startTime", marker->start_ns);
    payload_add_ms(payloads, "endTime", marker->start_ns);
    markers_end_native(markers, &placed, "IPC");
}

void traffic_add(struct traffic *traffic, const struct marker_event *marker)
{
    struct ipc_step step;
    if (type_is_network(marker->payload.type))
        fetch_add(traffic, marker);
    else if (ipc_step_read(marker, &step))
        message_add(traffic, marker, &step);
    else if (traffic->served_count <= SERVED_COUNT_MAX && site_is_served(marker->site))
        served_add(traffic, marker);
}
