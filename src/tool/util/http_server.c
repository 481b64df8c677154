#include "tool/util/http_server.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_CONNECTIONS = 256,
    IDLE_TIMEOUT_S = 60
};

struct http_server {
    struct MHD_Daemon *daemon;
    http_handler *handler;
    void *state;
    char *url;
    bool is_loopback;
};

struct http_request {
    struct MHD_Connection *connection;
};

const char *http_parameter(const struct http_request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

struct http_answer http_refusal(unsigned status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    GString *text = g_string_new(NULL);
    g_string_vprintf(text, format, arguments);
    va_end(arguments);
    return (struct http_answer){status,
                                .body = g_string_free_to_bytes(g_string_append_c(text, '\n'))};
}

static bool is_named_locally(struct MHD_Connection *connection)
{
    const char *host = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host");
    return !host || g_regex_match_simple("^(localhost|[0-9.]+|\\[[0-9a-f:.]+\\])(:[0-9]+)?$", host,
                                         G_REGEX_CASELESS, 0);
}

static struct MHD_Response *response_new(struct http_answer answer)
{
    struct stat status;
    if (!answer.body)
        return fstat(answer.fd, &status) == 0
                   ? MHD_create_response_from_fd64(status.st_size, dup(answer.fd))
                   : NULL;
    g_autoptr(GBytes) body = answer.body;
    return MHD_create_response_from_buffer(
        g_bytes_get_size(body), (void *)g_bytes_get_data(body, NULL), MHD_RESPMEM_MUST_COPY);
}

static enum MHD_Result respond(void *state, struct MHD_Connection *connection, const char *path,
                               const char *method, G_GNUC_UNUSED const char *version,
                               G_GNUC_UNUSED const char *upload, G_GNUC_UNUSED size_t *upload_bytes,
                               G_GNUC_UNUSED void **request_state)
{
    const struct http_server *server = state;
    struct http_answer answer;
    if (!g_str_equal(method, "GET") && !g_str_equal(method, "HEAD"))
        answer = http_refusal(MHD_HTTP_METHOD_NOT_ALLOWED, "Only GET is served.");
    else if (server->is_loopback && !is_named_locally(connection))
        answer =
            http_refusal(MHD_HTTP_FORBIDDEN, "Name this server by its address or as localhost.");
    else
        answer = server->handler(server->state, path, &(struct http_request){connection});

    struct MHD_Response *response = response_new(answer);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, "Content-Type", answer.type ?: "text/plain; charset=utf-8");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (answer.allowed_origin)
        MHD_add_response_header(response, "Access-Control-Allow-Origin", answer.allowed_origin);
    enum MHD_Result result = MHD_queue_response(connection, answer.status ?: MHD_HTTP_OK, response);
    MHD_destroy_response(response);
    return result;
}

static struct addrinfo *address_parse(const char *address, GError **error)
{
    g_autofree char *host = g_strstrip(g_strdup(address));
    char *colon = strrchr(host, ':');
    const char *port = colon ? colon + 1 : host;
    if (colon)
        *colon = '\0';
    bool is_default = !colon || g_ascii_strcasecmp(host, "localhost") == 0;
    const char *ip = is_default ? "127.0.0.1" : g_strstrip(g_strdelimit(host, "[]", ' '));

    struct addrinfo *found = NULL;
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                             .ai_socktype = SOCK_STREAM};
    if (!g_ascii_string_to_unsigned(port, 10, 0, UINT16_MAX, NULL, NULL) ||
        getaddrinfo(ip, port, &hints, &found) != 0)
        fail(error,
             "cannot listen on '%s'; give a port for this machine alone, or an address such as "
             "0.0.0.0:9473",
             address);
    return found;
}

static int listener_open(const char *address, GError **error)
{
    struct addrinfo *found = address_parse(address, error);
    if (!found)
        return -1;
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0) {
        fail(error, "cannot listen on %s: %s; free it, or choose another with --listen", address,
             g_strerror(errno));
        close(fd);
        fd = -1;
    }
    freeaddrinfo(found);
    return fd;
}

static void server_name(struct http_server *server, int fd)
{
    struct sockaddr_storage bound;
    socklen_t size_bytes = sizeof bound;
    char ip[NI_MAXHOST] = "";
    char port[NI_MAXSERV] = "";
    getsockname(fd, (struct sockaddr *)&bound, &size_bytes);
    getnameinfo((struct sockaddr *)&bound, size_bytes, ip, sizeof ip, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    server->url = g_strdup_printf(strchr(ip, ':') ? "http://[%s]:%s" : "http://%s:%s", ip, port);
    server->is_loopback = g_str_has_prefix(ip, "127.") || g_str_equal(ip, "::1");
}

struct http_server *http_server_start(const char *address, http_handler *handler, void *state,
                                      GError **error)
{
    int fd = listener_open(address, error);
    if (fd < 0)
        return NULL;
    struct http_server *server = g_new(struct http_server, 1);
    *server = (struct http_server){.handler = handler, .state = state};
    server_name(server, fd);
    server->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD, 0, NULL, NULL, respond,
        server, MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_S, MHD_OPTION_END);
    if (server->daemon)
        return server;
    fail(error, "cannot serve on %s: %s", address, g_strerror(errno));
    g_free(server->url);
    g_free(server);
    return NULL;
}

void http_server_stop(struct http_server *server)
{
    MHD_stop_daemon(server->daemon);
    g_free(server->url);
    g_free(server);
}

const char *http_server_url(const struct http_server *server)
{
    return server->url;
}
