"""`tacho push`, `tacho agent --clickhouse` and `tacho fleet`, on two real ClickHouse shards."""

import http.server
import itertools
import os
import random
import signal
import socket
import ssl
import threading
import time
import types
from collections import Counter

import pytest
from export_readers import export_folded, folded_stacks
from fleet_support import AWKWARD, PASSWORD, Agent, Service, start_shards
from flight import kill, wait_until
from report_data import calls_by_zone, cpu_by_function, zones_by_name
from servers import fetch

AWKWARD_ZONE = 'a "zone"\n\'\\123'
DATABASES = (f"test{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def shards(module_tacho, require):
    return start_shards(module_tacho, require("clickhouse-server"))


@pytest.fixture
def fleet(tacho, shards):
    """A new sharded database."""
    name = next(DATABASES)
    for shard in shards:
        tacho("fleet", "init", "--clickhouse", shard.url, "--database", name, "--cluster", "pair")
    flags = ("--clickhouse", shards[0].url, "--database", name)

    def calls():
        sql = f"SELECT sum(calls) FROM {name}.zones_v1 FINAL WHERE zone = 'request'"
        return int(shards[0].ask(sql) or 0)

    def report(*options):
        return tacho.json("fleet", "report", *flags, *options)

    return types.SimpleNamespace(name=name, flags=flags, calls=calls, report=report)


@pytest.fixture(scope="module")
def recordings(module_tacho, host):
    scripts = ["serve 1000\nparse 300\nrender 50\nname 1\n", "serve 234\nparse 300\nstall 400\n"]
    return [module_tacho.record(host("fleet_scene"), input=script) for script in scripts]


@pytest.fixture
def service(tacho, host):
    return lambda *settings: Service(tacho, host("fleet_scene"), *settings)


def push_versions(tacho, fleet, recordings):
    for version, recording in enumerate(recordings, 1):
        tacho("push", recording, *fleet.flags, "-l", f"version={version}")


def test_more_stacks_than_a_reader_keeps_arrive_whole(tacho, host, fleet):
    recording = tacho.record(host("stack_scene"), "cpu", 1000, 1000, settings="rate=100,wall=off")
    tacho("push", recording, *fleet.flags)
    reports = fleet.report("--functions"), tacho.json("report", recording, "--functions")
    summed, local = (
        {row["function"]: (row["self_ns"], row["total_ns"]) for row in it["functions"]}
        for it in reports
    )
    for name in ("main", "rare", "late", "decode", "syscall"):
        assert summed[name] == local[name]
    assert "[frames left out]" in str(reports[0]["notices"])


def test_fleet_totals_equal_the_sum_of_the_recordings(tacho, shards, fleet, recordings):
    push_versions(tacho, fleet, recordings)
    whole, parts = fleet.report(), [tacho.json("report", it) for it in recordings]
    assert whole["process_count"] == 2
    assert calls_by_zone(whole) == sum((Counter(calls_by_zone(it)) for it in parts), Counter())
    assert +cpu_by_function(whole) == sum(map(cpu_by_function, parts), Counter())
    request, locals = zones_by_name(whole)["request"], [
        zones_by_name(it)["request"] for it in parts
    ]
    assert request["total_ns"] == sum(zone["total_ns"] for zone in locals)
    assert request["max_ns"] == max(zone["max_ns"] for zone in locals)
    for shard in shards:
        assert int(shard.ask(f"SELECT count() FROM {fleet.name}.zones_v1_local")) > 0


def test_the_exports_agree_with_the_local_ones(tacho, require, fleet, recordings):
    tacho("push", recordings[1], *fleet.flags)
    outputs = ("--folded", "f.folded", "--pprof", "f.pprof", "--html", "f.html", "--svg", "f.svg")
    tacho("fleet", "report", *fleet.flags, *outputs)
    stacks = folded_stacks((tacho.work_dir / "f.folded").read_text())
    assert sorted(stacks) == sorted(export_folded(tacho, recordings[1]))
    assert " render" in tacho.run_program(require("go"), "tool", "pprof", "-top", "f.pprof").stdout
    for name in ("f.html", "f.svg"):
        assert "render" in (tacho.work_dir / name).read_text()


def test_the_slowest_request_is_found(tacho, fleet, recordings):
    push_versions(tacho, fleet, recordings)
    slowest = fleet.report("--slowest", "Request")["slowest"][0]
    assert slowest["context"] == 400 and slowest["duration_ns"] >= 400e6
    assert "The slowest instances" in tacho("fleet", "report", *fleet.flags).stdout


def test_diff_finds_the_function_that_got_dearer(tacho, fleet, recordings):
    push_versions(tacho, fleet, recordings)
    diff = tacho.json("fleet", "diff", "version=1", "version=2", *fleet.flags)
    render = {row["function"]: row["total_ns"] for row in diff["functions"]}["render"]
    assert render["after"] > 2 * render["before"]


def test_labels_and_times_select(tacho, fleet, recordings):
    push_versions(tacho, fleet, recordings)
    for options, calls in [
        (("-l", " Version = 1 "), 1000),
        (("-l", "version=1", "-l", "version=2"), 1235),
        (("-l", "service=fleet*", "-l", "version=2", "--since", "2 Hours"), 235),
    ]:
        assert calls_by_zone(fleet.report(*options))["request"] == calls
    for options in (("-l", "version=3"), ("--since", "2h", "--until", "1h")):
        assert "nothing for" in tacho("fleet", "report", *fleet.flags, *options, status=1).stderr


def test_rows_that_came_twice_count_once_before_they_are_merged(tacho, shards, fleet, recordings):
    push_versions(tacho, fleet, recordings)
    once = fleet.report()
    for shard in shards:
        for table in ("stacks", "zones", "instances", "intervals"):
            local = f"{fleet.name}.{table}_v1_local"
            shard.ask(f"SYSTEM STOP MERGES {local}")
            shard.ask(f"INSERT INTO {local} SELECT * FROM {local}")
    twice = fleet.report()
    assert cpu_by_function(twice) == cpu_by_function(once)
    assert (twice["zones"], twice["slowest"]) == (once["zones"], once["slowest"])


def test_a_second_push_doubles_nothing(tacho, fleet, recordings):
    for _ in range(2):
        tacho("push", recordings[0], *fleet.flags)
    refusal = tacho("push", recordings[0], *fleet.flags, "-l", "version=9", status=1)
    assert "count twice" in refusal.stderr and fleet.calls() == 1000


@pytest.mark.parametrize("key", ["service", "note"])
def test_labels_with_quotes_newlines_and_sql_stay_text(tacho, fleet, recordings, key):
    tacho("push", recordings[0], *fleet.flags, "-l", f"{key}={AWKWARD}")
    tacho("push", recordings[1], *fleet.flags, "-l", f"{key}=plain")
    for value in (AWKWARD, AWKWARD[:-1] + "*"):
        report = fleet.report("-l", f"{key}={value}", "--slowest", AWKWARD_ZONE)
        assert calls_by_zone(report)["request"] == 1000
        assert calls_by_zone(report)[AWKWARD_ZONE] == 1
    for value in ("' OR ''='", "pl_in*", "%*"):
        result = tacho("fleet", "report", *fleet.flags, "-l", f"{key}={value}", status=1)
        assert "nothing for" in result.stderr


def test_the_agent_sends_what_a_local_recording_has(tacho, fleet, service):
    agent, live = Agent(tacho, *fleet.flags), service()
    for _ in range(3):
        live.do("serve 100", "parse 400")
    tacho("dump", live.process.pid, "-o", "local.tacho")
    live.end(f"die {signal.SIGKILL:d}\n")
    agent.await_log("inside: doomed")
    agent.stop()
    report, local = fleet.report(), tacho.json("report", "local.tacho")
    assert calls_by_zone(report)["request"] == 300
    assert cpu_by_function(report)["parse"] == cpu_by_function(local)["parse"]
    [crash] = report["incidents"]
    assert crash["kind"] == "crash" and "doomed" in tacho("report", crash["path"]).stdout


@pytest.mark.parametrize("stopped", [0, 1])
def test_a_stopped_shard_loses_and_doubles_nothing(tacho, shards, fleet, service, stopped):
    agent, live = Agent(tacho, *fleet.flags), service()
    live.do("serve 100")
    wait_until(lambda: fleet.calls() == 100)
    shards[stopped].kill()
    try:
        live.do("serve 20", "name 1")
        wait_until(lambda: agent.total("tacho_agent_send_failures_total") >= 2)
        live.do("serve 3")
    finally:
        shards[stopped].start()
    agent.await_log("takes batches again")
    agent.stop()
    assert fleet.calls() == 123 and calls_by_zone(fleet.report())[AWKWARD_ZONE] == 1


class Relay(http.server.BaseHTTPRequestHandler):
    """Passes a request on to ClickHouse, and calls the server's `after` before it answers."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        answer = fetch(self.server.target + self.path, body)
        self.server.after(self.path)
        self.send_response(answer.status)
        self.end_headers()
        self.wfile.write(answer.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def relay(shards):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.target, server.after, server.handle_error = shards[0].url, len, lambda *_: None
        server.address = f"127.0.0.1:{server.server_port}"
        server.begin = threading.Thread(target=server.serve_forever, args=(0.02,)).start
        yield server
        server.shutdown()


@pytest.mark.parametrize("table", ["stacks", "zones", "intervals"])
def test_an_agent_killed_in_mid_send_loses_and_doubles_nothing(tacho, fleet, service, relay, table):
    live = service()
    live.do("serve 100", "parse 200")
    agent = Agent(tacho, *fleet.flags, "--clickhouse", f"http://{relay.address}")
    relay.after = lambda path: table in path and kill(agent.process)
    relay.begin()
    wait_until(lambda: agent.process.poll() is not None)
    live.do("serve 23", "parse 200")
    Agent(tacho, *fleet.flags).stop()
    tacho("dump", live.process.pid, "-o", "local.tacho")
    report, local = fleet.report(), tacho.json("report", "local.tacho")
    assert calls_by_zone(report)["request"] == 123
    assert cpu_by_function(report)["parse"] == cpu_by_function(local)["parse"]


def test_restarts_at_any_moment_lose_and_double_nothing(tacho, shards, fleet, service):
    live, chance = service("size=64M, rate=1000"), random.Random(1)
    print("churn 30000", file=live.process.stdin, flush=True)
    for _ in range(20):
        agent = Agent(tacho, *fleet.flags)
        time.sleep(chance.uniform(0, 0.05))
        if chance.random() < 0.5:
            agent.metrics()
        agent.process.send_signal(chance.choice([signal.SIGTERM, signal.SIGKILL]))
        agent.process.wait()
    live.do("nothing")
    live.process.send_signal(signal.SIGSTOP)
    os.waitpid(live.process.pid, os.WUNTRACED)
    tacho("dump", live.process.pid, "-o", "local.tacho")
    local = tacho.json("report", "local.tacho")
    calls = calls_by_zone(local)["request"]
    agent = Agent(tacho, *fleet.flags)
    assert agent.total("tacho_zone_duration_seconds_count") == calls
    agent.stop()
    recorded = f"SELECT sum(arraySum(bucket_calls)) FROM {fleet.name}.zones_v1 FINAL"
    assert (fleet.calls(), int(shards[0].ask(recorded))) == (calls, calls)
    assert +cpu_by_function(fleet.report()) == +cpu_by_function(local)


def test_a_killed_agent_keeps_what_ended_and_tells_of_what_it_missed(tacho, fleet, service):
    seen, missed = service(), service()
    seen.do("serve 100")
    missed.do("serve 20")
    agent = Agent(tacho, *fleet.flags, "--interval", "1h")
    assert agent.total("tacho_processes") == 2
    seen.end()
    assert agent.total("tacho_processes") == 1
    kill(agent.process)
    missed.end("serve 3\n")
    for _ in range(2):
        agent = Agent(tacho, *fleet.flags)
        assert agent.total("tacho_missed_exits_total") == 1
        agent.stop()
    assert fleet.calls() == 120
    [gap] = fleet.report()["incidents"]
    assert gap["kind"] == "gap" and "no agent ran" in gap["text"]


def test_controls_in_labels_and_names_are_spelled_out(tacho, fleet, host):
    hostile = "\x1b[2J\x7f\x9b\u202e\U000e0041"
    recording = tacho.record(host("hostile_names"), input="\n")
    tacho("push", recording, *fleet.flags, "-l", f"host={hostile}", "-l", f"service={hostile}")
    report = ("fleet", "report", *fleet.flags, "-l", f"host={hostile}")
    assert fleet.report("-l", f"host={hostile}")["slowest"][0]["host"] == hostile
    refusal = tacho("fleet", "init", *fleet.flags, "--cluster", hostile, status=1).stderr
    for text in (tacho(*report).stdout, tacho(*report, "--json").stdout, refusal):
        assert "[2J" in text and text.replace("\n", "").isprintable()


def test_a_full_spool_keeps_its_bound_and_tells_of_the_gap(tacho, shards, fleet, service):
    live = service()
    shards[0].kill()
    try:
        agent = Agent(tacho, *fleet.flags, "--spool-size", "4K")
        wait_until(lambda: live.do("serve 9") or agent.total("tacho_agent_dropped_batches_total"))
        assert 0 < sum(it.stat().st_size for it in agent.state.glob("*.batch-v1")) <= 4096
        kill(agent.process)
        Agent(tacho, *fleet.flags, "--spool-size", "4K")
    finally:
        shards[0].start()
    sql = f"SELECT kind FROM {fleet.name}.incidents_v1"
    wait_until(lambda: shards[0].ask(sql) == "gap")
    assert "never arrived" in tacho("fleet", "report", *fleet.flags).stdout


def spool_batches(tacho, fleet, live, count):
    """Leaves batches of 10 requests each in the spool, with no server, and returns their paths."""
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        nowhere = ("--clickhouse", f"http://127.0.0.1:{deaf.getsockname()[1]}", "--interval", "1h")
        for _ in range(count):
            live.do("serve 10")
            agent = Agent(tacho, *fleet.flags, *nowhere)
            before = len(list(agent.state.glob("*.batch-v1")))
            agent.process.terminate()
            wait_until(lambda: len(list(agent.state.glob("*.batch-v1"))) > before)
            kill(agent.process)
    return sorted(agent.state.glob("*.batch-v1"))


def spoil_rows(batch):
    batch.write_bytes(batch.read_bytes().replace(b'"calls":', b'"calls";'))


def make_unreadable(batch):
    batch.unlink()
    batch.symlink_to(batch.parent)


@pytest.mark.parametrize(
    "spoil, cause",
    [
        (spoil_rows, "Code: 27"),
        (lambda batch: batch.write_bytes(batch.read_bytes()[:-9]), "is damaged"),
        (make_unreadable, "Is a directory"),
    ],
)
def test_a_hopeless_batch_is_set_aside_and_can_be_sent_again(tacho, fleet, service, spoil, cause):
    first, _ = spool_batches(tacho, fleet, service(), 2)
    whole = first.read_bytes()
    spoil(first)
    agent = Agent(tacho, *fleet.flags)
    wait_until(lambda: fleet.calls() == 10)
    assert agent.total("tacho_agent_refused_batches_total") == 1
    agent.stop()
    [aside] = (agent.state / "refused").iterdir()
    assert f"set aside as {aside}" in agent.log() and cause in agent.log()
    gaps = [incident["kind"] for incident in fleet.report()["incidents"]]
    assert gaps == (["gap"] if spoil is spoil_rows else [])
    first.write_bytes(whole)
    Agent(tacho, *fleet.flags).stop()
    assert fleet.calls() == 20


def test_refused_batches_keep_their_bound(tacho, fleet, service):
    batches = spool_batches(tacho, fleet, service(), 3)
    for batch in batches:
        spoil_rows(batch)
    size_bytes = 4 * sum(batch.stat().st_size for batch in batches[1:])
    agent = Agent(tacho, *fleet.flags, "--spool-size", size_bytes)
    wait_until(lambda: agent.total("tacho_agent_refused_batches_total") == 3)
    kept = sorted(path.name for path in (agent.state / "refused").iterdir())
    assert kept == [batch.name for batch in batches[1:]]
    assert f"{batches[0].name} to make room" in agent.log()


def test_a_batch_that_is_put_off_waits_behind_the_others(tacho, shards, fleet, service):
    live = service()
    live.do("parse 100")
    spool_batches(tacho, fleet, live, 1)
    live.end()
    spool_batches(tacho, fleet, service("rate=off"), 1)
    shards[0].ask(f"RENAME TABLE {fleet.name}.stacks_v1 TO {fleet.name}.away")
    agent = Agent(tacho, *fleet.flags)
    wait_until(lambda: fleet.calls() == 10)
    shards[0].ask(f"RENAME TABLE {fleet.name}.away TO {fleet.name}.stacks_v1")
    wait_until(lambda: fleet.calls() == 20)
    assert agent.total("tacho_agent_refused_batches_total") == 0


def test_batches_that_never_got_their_names_are_sent(tacho, fleet, service):
    for batch in spool_batches(tacho, fleet, service(), 2):
        batch.rename(f"{batch}.new")
    Agent(tacho, *fleet.flags).stop()
    assert fleet.calls() == 20


def test_tls_is_verified(tacho, require, fleet, recordings, relay):
    subject = ("-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1")
    key = ("-newkey", "rsa:2048", "-nodes", "-keyout", "key.pem")
    tacho.run_program(require("openssl"), "req", "-x509", *key, "-out", "ca.pem", *subject)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tacho.work_dir / "ca.pem", tacho.work_dir / "key.pem")
    relay.socket = context.wrap_socket(relay.socket, server_side=True)
    relay.begin()
    push = ("push", recordings[0], *fleet.flags, "--clickhouse", f"https://{relay.address}")
    assert "--ca-file" in tacho(*push, status=1).stderr and fleet.calls() == 0
    tacho(*push, "--ca-file", "ca.pem")
    assert fleet.calls() == 1000


def test_credentials_are_used_and_never_shown(tacho, shards, fleet, recordings):
    push, user = ("push", recordings[0], *fleet.flags), {"TACHO_CLICKHOUSE_USER": "guarded"}
    wrong = tacho(*push, env={**user, "TACHO_CLICKHOUSE_PASSWORD": "hunter2"}, status=1)
    in_url = tacho(*push, "--clickhouse", shards[0].url.replace("//", "//a:hunter2@"), status=1)
    assert "hunter2" not in wrong.stderr + in_url.stderr and fleet.calls() == 0
    tacho(*push, env={**user, "TACHO_CLICKHOUSE_PASSWORD": PASSWORD})
    (tacho.work_dir / "password").write_text(PASSWORD + "\r\n")
    tacho(*push, "--password-file", "password", env=user)
    assert fleet.calls() == 1000


def test_one_server_needs_no_cluster_and_retention_drops_old_days(tacho, shards, recordings):
    flags = ("--clickhouse", shards[0].url, "--database", "single")
    assert "fleet init" in tacho("push", recordings[0], *flags, status=1).stderr
    tacho("fleet", "init", *flags)
    tacho("push", recordings[0], *flags)
    shards[0].ask("INSERT INTO single.zones_v1 (date, zone) SELECT today() - 8, 'old'")
    tacho("fleet", "init", *flags, "--retention", "7 days")
    assert shards[0].ask("SELECT count() FROM single.zones_v1 WHERE zone = 'old'") in ("", "0")
    assert calls_by_zone(tacho.json("fleet", "report", *flags))["request"] == 1000
    for cluster, words in (("pair", "without --cluster"), ("no'ne", "knows no cluster")):
        assert words in tacho("fleet", "init", *flags, "--cluster", cluster, status=1).stderr
