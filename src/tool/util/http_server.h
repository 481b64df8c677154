/* A small HTTP server for GET requests. Each connection has a thread, so an answer may take long.
 */
#pragma once

#include "tool/util/error.h"

#include <stdint.h>

struct http_request;

struct http_answer {
    unsigned status;  /* 0 stands for 200 */
    const char *type; /* NULL for plain text */
    GBytes *body;     /* is handed over; if NULL, the answer is the whole of the file `fd` */
    int fd;
    const char *allowed_origin; /* the site whose pages may read the answer; may be NULL */
};

typedef struct http_answer http_handler(void *state, const char *path,
                                        const struct http_request *request);

/* `address` is PORT, for loopback, or IP:PORT. Port 0 takes any that is free. A server on loopback
 * answers only requests that name it by address or as localhost, which another site's page cannot
 * make a browser do. */
struct http_server *http_server_start(const char *address, http_handler *handler, void *state,
                                      GError **error);

/* Waits for the handlers that are running. */
void http_server_stop(struct http_server *server);

/* "http://127.0.0.1:9001" */
const char *http_server_url(const struct http_server *server);

/* A parameter of the query, or NULL. */
const char *http_parameter(const struct http_request *request, const char *name);

struct http_answer http_refusal(unsigned status, const char *format, ...) G_GNUC_PRINTF(2, 3);
