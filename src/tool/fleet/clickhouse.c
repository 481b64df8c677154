#include "tool/fleet/clickhouse.h"

#include <curl/curl.h>
#include <stdatomic.h>
#include <stdlib.h>

#define CODE_PREFIX "Code: "

enum {
    CONNECT_TIMEOUT_S = 10,
    TIMEOUT_S = 300,
    MAX_ANSWER_BYTES = 512 << 20,
    SHOWN_ERROR_BYTES = 400,
    HTTP_TOO_LARGE = 413,
    UNKNOWN_TABLE = 60,
    UNKNOWN_DATABASE = 81,
};

struct clickhouse {
    CURL *curl;
    char *url;
    char *database;
    char problem[CURL_ERROR_SIZE];
    _Atomic bool is_abandoned;
};

bool sql_is_identifier(const char *text)
{
    return g_regex_match_simple("^[A-Za-z_][A-Za-z0-9_]*\\z", text, G_REGEX_RAW, 0);
}

void sql_append_text(GString *sql, const char *text)
{
    g_string_append_c(sql, '\'');
    for (; *text; text++) {
        if (*text == '\'' || *text == '\\')
            g_string_append_c(sql, '\\');
        g_string_append_c(sql, *text);
    }
    g_string_append_c(sql, '\'');
}

static size_t answer_append(char *bytes, G_GNUC_UNUSED size_t one, size_t count, void *answer)
{
    return g_string_append_len(answer, bytes, (gssize)count)->len <= MAX_ANSWER_BYTES ? count : 0;
}

static int abandonment_check(void *server, G_GNUC_UNUSED curl_off_t a, G_GNUC_UNUSED curl_off_t b,
                             G_GNUC_UNUSED curl_off_t c, G_GNUC_UNUSED curl_off_t d)
{
    return ((struct clickhouse *)server)->is_abandoned;
}

void clickhouse_abandon(struct clickhouse *server)
{
    server->is_abandoned = true;
}

/* The message never repeats the address, which may hold a password. */
static bool url_check(const char *url, GError **error)
{
    if (strpbrk(url, "@?#"))
        return fail(error,
                    "the address of ClickHouse must not hold a user, a password or parameters; set "
                    "TACHO_CLICKHOUSE_USER, and TACHO_CLICKHOUSE_PASSWORD or --password-file");
    return g_regex_match_simple("^https?://[^/ ]+(/\\S*)?$", url, G_REGEX_RAW | G_REGEX_CASELESS,
                                0) ||
           fail(error, "give the address of ClickHouse's HTTP interface, such as "
                       "https://clickhouse.example.org:8443 or http://127.0.0.1:8123");
}

static bool credentials_set(CURL *curl, const char *password_file, GError **error)
{
    g_autofree char *from_file = NULL;
    if (password_file && !g_file_get_contents(password_file, &from_file, NULL, error))
        return false;
    if (from_file)
        from_file[strcspn(from_file, "\r\n")] = '\0';
    const char *user = getenv("TACHO_CLICKHOUSE_USER");
    const char *password = from_file ?: getenv("TACHO_CLICKHOUSE_PASSWORD");
    if (user || password) {
        curl_easy_setopt(curl, CURLOPT_USERNAME, user ?: "default");
        curl_easy_setopt(curl, CURLOPT_PASSWORD, password ?: "");
    }
    return true;
}

struct clickhouse *clickhouse_new(const struct clickhouse_options *options, GError **error)
{
    struct clickhouse *server = g_new0(struct clickhouse, 1);
    server->url = g_strstrip(g_strdup(options->url));
    server->database = g_strstrip(g_strdup(options->database ?: "tacho"));
    CURL *curl = server->curl = curl_easy_init();
    bool is_ready =
        url_check(server->url, error) &&
        (sql_is_identifier(server->database) ||
         fail(error, "'%s' cannot name a database; use letters, digits and _", server->database)) &&
        credentials_set(curl, options->password_file, error);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, server->problem);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, answer_append);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, abandonment_check);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, server);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    if (options->ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, options->ca_file);
    if (!is_ready)
        g_clear_pointer(&server, clickhouse_free);
    return server;
}

void clickhouse_free(struct clickhouse *server)
{
    curl_easy_cleanup(server->curl);
    g_free(server->url);
    g_free(server->database);
    g_free(server);
}

const char *clickhouse_database(const struct clickhouse *server)
{
    return server->database;
}

/* The HTTP status does not tell: by version, bad rows get 400 or 500, and 500 is also the answer of
 * a server that is short of memory. Codes 32 and 33, for an early end, are left out because a
 * broken connection to a shard gives them too. */
static bool refusal_is_permanent(long status, long code)
{
    static const long BAD_ROWS[] = {
        6,   /* CANNOT_PARSE_TEXT */
        25,  /* CANNOT_PARSE_ESCAPE_SEQUENCE */
        26,  /* CANNOT_PARSE_QUOTED_STRING */
        27,  /* CANNOT_PARSE_INPUT_ASSERTION_FAILED */
        38,  /* CANNOT_PARSE_DATE */
        41,  /* CANNOT_PARSE_DATETIME */
        53,  /* TYPE_MISMATCH */
        72,  /* CANNOT_PARSE_NUMBER */
        117, /* INCORRECT_DATA */
        130, /* CANNOT_READ_ARRAY_FROM_TEXT */
        321, /* VALUE_IS_OUT_OF_RANGE_OF_DATA_TYPE */
        469, /* VIOLATED_CONSTRAINT */
    };
    for (size_t i = 0; i < G_N_ELEMENTS(BAD_ROWS); i++) {
        if (code == BAD_ROWS[i])
            return true;
    }
    return status == HTTP_TOO_LARGE;
}

static bool refuse(const struct clickhouse *server, long status, char *answer, GError **error)
{
    long code =
        g_str_has_prefix(answer, CODE_PREFIX) ? strtol(answer + strlen(CODE_PREFIX), NULL, 10) : 0;
    bool lacks_tables = code == UNKNOWN_TABLE || code == UNKNOWN_DATABASE;
    g_set_error(error, CLICKHOUSE_REFUSAL,
                refusal_is_permanent(status, code) ? REFUSAL_PERMANENT : REFUSAL_PASSING,
                "%s answered %ld: %.*s%s", server->url, status, SHOWN_ERROR_BYTES,
                g_strstrip(answer), lacks_tables ? "; `tacho fleet init` creates the tables" : "");
    return false;
}

/* Without wait_end_of_query, an error can follow a status of 200. */
static bool post(struct clickhouse *server, const char *parameters, const char *body,
                 GString *answer, GError **error)
{
    g_autofree char *url = g_strconcat(server->url, "?wait_end_of_query=1", parameters, NULL);
    curl_easy_setopt(server->curl, CURLOPT_URL, url);
    curl_easy_setopt(server->curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(server->curl, CURLOPT_WRITEDATA, answer);
    server->problem[0] = '\0';
    CURLcode result = curl_easy_perform(server->curl);
    if (result != CURLE_OK)
        return fail(error, "cannot reach %s: %s%s", server->url,
                    *server->problem ? server->problem : curl_easy_strerror(result),
                    result == CURLE_PEER_FAILED_VERIFICATION
                        ? "; name a private authority with --ca-file"
                        : "");
    long status = 0;
    curl_easy_getinfo(server->curl, CURLINFO_RESPONSE_CODE, &status);
    return status == 200 || refuse(server, status, answer->str, error);
}

bool clickhouse_insert(struct clickhouse *server, const char *table, const char *rows,
                       GError **error)
{
    g_autofree char *parameters =
        g_strdup_printf("&insert_distributed_sync=1&query=INSERT+INTO+%s.%s+FORMAT+JSONEachRow",
                        server->database, table);
    g_autoptr(GString) answer = g_string_new(NULL);
    return post(server, parameters, rows, answer, error);
}

bool clickhouse_run(struct clickhouse *server, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *sql = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autoptr(GString) answer = g_string_new(NULL);
    return post(server, "", sql, answer, error);
}

static char **row_split(const char *line)
{
    char **cells = g_strsplit(line, "\t", 0);
    for (char **cell = cells; *cell; cell++) {
        g_autofree char *escaped = *cell;
        *cell = g_strcompress(escaped);
    }
    return cells;
}

GPtrArray *clickhouse_ask(struct clickhouse *server, guint columns, GError **error,
                          const char *format, ...)
{
    g_autoptr(GString) sql = g_string_new(NULL);
    va_list arguments;
    va_start(arguments, format);
    g_string_vprintf(sql, format, arguments);
    va_end(arguments);
    g_autoptr(GString) answer = g_string_new(NULL);
    if (!post(server, "", g_string_append(sql, " FORMAT TabSeparated")->str, answer, error))
        return NULL;

    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    for (char *rest = answer->str, *line; (line = strsep(&rest, "\n")) && rest;) {
        g_ptr_array_add(rows, row_split(line));
        if (g_strv_length(rows->pdata[rows->len - 1]) < columns) {
            fail(error, "%s does not answer as ClickHouse does; check the address", server->url);
            return NULL;
        }
    }
    return g_steal_pointer(&rows);
}
