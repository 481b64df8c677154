"""`tacho fleet init` on servers that have TTL. Debian's has none, so a stand-in answers."""

import http.server
import re
import threading

import pytest

# As ClickHouse 26.7 has it in system.tables.
ENGINE = (
    "ReplacingMergeTree PARTITION BY toYYYYMMDD(date) ORDER BY (service, time, id) "
    "TTL date + toIntervalDay({}) SETTINGS ttl_only_drop_parts = 1, index_granularity = 1024"
)


class StandIn(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        sql = self.rfile.read(int(self.headers["Content-Length"])).decode()
        ttls, answer = self.server.ttls, ""
        if change := re.match(r"(CREATE|ALTER) TABLE.*? tacho\.(\w+) .*TTL date\D+(\d+)", sql):
            verb, table, days = change.groups()
            self.server.alterations += verb == "ALTER"
            if verb == "ALTER" or table not in ttls:
                ttls[table] = int(days)
        elif "version()" in sql:
            answer = "26.7.2.1\n"
        elif "engine_full" in sql:
            answer = "".join(f"{table}\t{ENGINE.format(days)}\n" for table, days in ttls.items())
        self.send_response(500 if self.server.refusal else 200)
        self.end_headers()
        self.wfile.write(self.server.refusal or answer.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with http.server.HTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.ttls, server.alterations, server.refusal = {}, 0, None
        server.init = ("fleet", "init", "--clickhouse", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


def test_tables_are_altered_only_when_the_retention_changes(tacho, server):
    for options, days, alterations in [
        ((), 30, 0),
        (("--retention", "30d"), 30, 0),
        (("--retention", "90d"), 90, 5),
        (("--retention", " 90 Days"), 90, 5),
        ((), 90, 5),
        (("--retention", "9d"), 9, 10),
    ]:
        tacho(*server.init, *options)
        assert (list(server.ttls.values()), server.alterations) == ([days + 1] * 5, alterations)


def test_a_missing_table_gets_the_retention_of_the_others(tacho, server):
    tacho(*server.init, "--retention", "90d")
    del server.ttls["stacks_v1"]
    tacho(*server.init)
    assert (list(server.ttls.values()), server.alterations) == ([91] * 5, 0)


def test_controls_in_a_refusal_are_spelled_out(tacho, server):
    server.refusal = b"no\x1b[2J\x9b\xe2\x80\xae"
    assert r"500: no\x1b[2J\x9b\u202e" in tacho(*server.init, status=1).stderr
