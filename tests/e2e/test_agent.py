"""`tacho agent` as Prometheus and `go tool pprof` see it."""

import json
import re
import shutil
import signal
import socket
import urllib.parse
from collections import Counter

import pytest
from fleet_support import AWKWARD, Agent, Service
from flight import kill, wait_until
from servers import await_port, fetch, free_port
from support import OWN_MARKERS, PREFIX


@pytest.fixture
def service(tacho, host):
    return lambda *settings: Service(tacho, host("fleet_scene"), *settings)


def test_prometheus_returns_the_call_count(tacho, require, service):
    services = [service(), service()]
    services[0].do("serve 1000", "stall 30")
    agent = Agent(tacho, "-l", "version=1.4", "-l", f"note={AWKWARD}")
    services[1].do("serve 234")
    job = {"job_name": "tacho", "static_configs": [{"targets": [agent.url[len("http://") :]]}]}
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
    (tacho.work_dir / "prometheus.yml").write_text(json.dumps(config))
    port = free_port()
    options = ("--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--log.level=error")
    listen = f"--web.listen-address=127.0.0.1:{port}"
    await_port(port, tacho.start_program(require("prometheus"), listen, *options))

    def ask(query):
        answer = fetch(f"http://127.0.0.1:{port}/api/v1/query?query={urllib.parse.quote(query)}")
        return json.loads(answer.body)["data"]["result"] if answer.status == 200 else []

    wait_until(lambda: ask("tacho_zone_calls_total"))
    [calls] = ask('tacho_zone_calls_total{zone="request"}')
    assert calls["value"][1] == "1235"
    wanted = {"service": "fleet_scene", "version": "1.4", "host": socket.gethostname()}
    assert {**wanted, "note": AWKWARD}.items() <= calls["metric"].items()
    [slowest] = ask("histogram_quantile(1, tacho_zone_duration_seconds_bucket)")
    assert float(slowest["value"][1]) >= 0.03
    assert ask("tacho_processes")[0]["value"][1] == "2"
    assert ask('tacho_level{name="queue"}')[0]["value"][1] == "1234"


def test_promtool_accepts_the_text(tacho, require, service):
    service().do("serve 10", "name 1", "parse 50")
    text = Agent(tacho, "-l", f"note={AWKWARD}").metrics()
    assert r'zone="a \"zone\"\n' in text and "tacho_cpu_seconds_total{" in text
    tacho.run_program(require("promtool"), "check", "metrics", input=text)


def test_counters_outlive_processes_and_the_agent(tacho, service):
    agent = Agent(tacho)
    first, second = service(), service()
    first.do("serve 100")
    second.do("serve 20")
    assert agent.total("tacho_zone_calls_total") == 120
    first.do("serve 3")
    first.end()
    assert agent.total("tacho_zone_calls_total") == 123
    assert agent.total("tacho_processes") == 1
    agent.stop()
    second.do("serve 4000")
    agent = Agent(tacho)
    assert agent.total("tacho_zone_calls_total") == 4123
    assert agent.total("tacho_zone_duration_seconds_count") == 4123
    assert agent.total("tacho_crashes_total") == 0


def test_names_past_the_bound_are_summed_as_other(tacho, service):
    service().do("name 4")
    agent = Agent(tacho)
    assert len(agent.series("tacho_zone_calls_total")) == 101
    assert agent.total("tacho_zone_calls_total", zone="(other)") == 25 * 4
    assert agent.total("tacho_other_zones") == 25
    agent.stop()
    service().do("name 1")
    agent = Agent(tacho)
    assert agent.total("tacho_zone_calls_total", zone="(other)") == 25 * 5
    assert agent.total("tacho_other_zones") == 25


def test_levels_past_the_bound_are_summed_as_other(tacho, require, service):
    def levels():
        return {labels["name"]: value for labels, value in agent.series("tacho_level")}

    first, second, agent = service(), service(), Agent(tacho)
    first.do("serve 7")
    assert levels() == {"queue": 7} and not agent.series("tacho_other_levels")
    first.do("gauge 1")
    second.do("gauge 2")
    before = levels()
    assert Counter(before.values()) == {7: 1, 3: 99, 26 * 3: 1} and before["(other)"] == 26 * 3
    assert agent.total("tacho_other_levels") == 26
    tacho.run_program(require("promtool"), "check", "metrics", input=agent.metrics())
    kill(agent.process)
    agent = Agent(tacho)
    assert levels() == before
    first.end()
    assert Counter(levels().values()) == {2: 100, 25 * 2: 1}
    assert agent.total("tacho_other_levels") == 25


def test_label_sets_past_the_bound_are_summed_as_other(tacho, host):
    agent = Agent(tacho)
    for number in range(203):
        program = shutil.copy(host("fleet_scene"), tacho.work_dir / f"service{number}")
        process = tacho.start_program(program, env={"TACHO": "size=1M, rate=off"})
        print("serve 2", file=process.stdin, flush=True)
    wait_until(lambda: agent.total("tacho_zone_calls_total") == 203 * 2)
    assert agent.total("tacho_zone_calls_total", service="(other)") == 3 * 2
    assert agent.total("tacho_level", service="(other)") == 3 * 2
    assert agent.total("tacho_other_label_sets") == 3


def test_no_counter_falls_when_the_agent_is_killed(tacho, service):
    agent, ended = Agent(tacho, "--interval", "1h"), service()
    ended.do("serve 10")
    assert agent.total("tacho_processes") == 1
    ended.end()
    assert agent.total("tacho_zone_calls_total") == 10
    kill(agent.process)
    agent = Agent(tacho)
    assert agent.total("tacho_zone_calls_total") == 10
    assert agent.total("tacho_missed_exits_total") == 0


def test_what_is_overwritten_while_no_agent_runs_is_counted(tacho, service):
    live = service(f"size=1M, rate=off, usage=off, {OWN_MARKERS}")
    live.do("serve 10")
    Agent(tacho).stop()
    live.do("serve 200000")
    agent = Agent(tacho)
    recorded = agent.total("tacho_zone_duration_seconds_count")
    assert recorded < 200010
    assert recorded + agent.total("tacho_lost_records_total") == 200010


def test_the_state_of_the_last_release_is_read_whole(tacho, service):
    live = service()
    live.do("serve 10")
    Agent(tacho).stop()
    path = tacho.work_dir / "state/state-v1"
    assert b"streams\0" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"streams\0", b"unknown\0"))  # it had no positions
    live.do("serve 5")
    agent = Agent(tacho)
    assert agent.total("tacho_zone_calls_total") == 15
    assert agent.total("tacho_zone_duration_seconds_count") == 15


def test_a_label_can_be_for_one_program(tacho, service):
    service().do("serve 1")
    labels = ("-l", " Fleet_Scene: Service = api ", "-l", "other:team=db")
    [(found, _)] = Agent(tacho, *labels).series("tacho_zone_calls_total")
    assert found["service"] == "api" and "team" not in found


def test_go_tool_pprof_reads_the_live_endpoint(tacho, require, service):
    chosen, other = service(), service()
    chosen.do("parse 200")
    agent = Agent(tacho)
    print("render 60000", file=chosen.process.stdin, flush=True)
    print("parse 60000", file=other.process.stdin, flush=True)

    def top(path):
        command = (require("go"), "tool", "pprof", "-top", "-symbolize=none", agent.url + path)
        return tacho.run_program(*command, env={"PPROF_TMPDIR": tacho.work_dir}).stdout

    one = top(f"/{chosen.process.pid}/debug/pprof/profile?seconds=1")
    assert "Type: cpu" in one and " render" in one and " parse" not in one
    both = top("/debug/pprof/profile?seconds=1")
    assert " render" in both and " parse" in both


@pytest.mark.parametrize(
    "path, status",
    [
        ("/debug/pprof/profile?seconds=0", 400),
        ("/debug/pprof/profile?seconds=601", 400),
        ("/x/debug/pprof/profile", 400),
        ("/1/debug/pprof/profile", 404),
        ("/debug/pprof/profile?service=none", 404),
        ("/state-v1", 404),
    ],
)
def test_a_bad_request_is_refused(tacho, service, path, status):
    service()
    assert fetch(Agent(tacho).url + path).status == status


@pytest.mark.parametrize("agent_is_first", [True, False])
def test_a_crash_is_kept_and_counted_once(tacho, service, agent_is_first):
    agent = Agent(tacho) if agent_is_first else None
    doomed = service()
    doomed.do("serve 7")
    doomed.end(f"die {signal.SIGKILL:d}\n")
    agent = agent or Agent(tacho)
    agent.await_log("inside: doomed; saved")
    agent.stop()
    agent = Agent(tacho)
    assert agent.total("tacho_crashes_total") == 1
    assert agent.total("tacho_zone_calls_total", zone="request") == 7
    [kept] = (agent.state / "incidents").iterdir()
    assert "doomed" in tacho("report", kept).stdout


def test_a_budget_snapshot_is_kept_with_its_cause(tacho, service):
    agent = Agent(tacho)
    service("request.budget=100ms").do("serve 100", "stall 300")
    agent.await_log("request passed its budget")
    assert agent.total("tacho_snapshots_total") == 1
    [kept] = (agent.state / "incidents").iterdir()
    assert "render" in tacho("why", kept).stdout


def test_incidents_stay_within_their_size(tacho, service):
    agent = Agent(tacho, "--incident-size", "1")
    for count in (1, 2, 3):
        service().end(f"die {signal.SIGKILL:d}\n")
        wait_until(lambda: agent.total("tacho_crashes_total") == count)
    assert len(list((agent.state / "incidents").iterdir())) == 1


def test_it_listens_on_loopback_unless_told_otherwise(tacho):
    port = free_port()
    assert Agent(tacho, "--listen", port).url == f"http://127.0.0.1:{port}"


def test_a_second_agent_is_refused(tacho):
    agent = Agent(tacho)
    result = tacho("agent", "--listen", "127.0.0.1:0", "--state", agent.state, status=1)
    assert "another agent has it" in result.stderr
    result = tacho("agent", "--listen", agent.url[len("http://") :], "--state", "other", status=1)
    assert "in use" in result.stderr


def test_a_state_that_cannot_be_read_is_not_taken_for_none(tacho):
    (tacho.work_dir / "state/state-v1").mkdir(parents=True)
    result = tacho("agent", "--listen", "127.0.0.1:0", "--state", "state", status=1)
    assert "make it readable" in result.stderr


def test_a_damaged_state_is_reported(tacho, service):
    service().do("serve 5")
    Agent(tacho).stop()
    (tacho.work_dir / "state" / "state-v1").write_bytes(b"\xff" * 100)
    agent = Agent(tacho)
    assert "is damaged" in agent.log() and agent.total("tacho_zone_calls_total") == 5


@pytest.mark.parametrize("label", ["version", "le=1", "1a=b", "a=" + "b" * 257])
def test_a_bad_label_is_explained(tacho, label):
    assert "label" in tacho("agent", "-l", label, status=2).stderr


def test_the_command_of_the_systemd_unit_works(tacho):
    unit = (PREFIX / "lib/systemd/system/tacho-agent@.service").read_text()
    [line] = re.findall(r"^ExecStart=tacho (.*)$", unit, re.MULTILINE)
    port = free_port()
    line = line.replace("%S", ".").replace("$TACHO_AGENT_OPTIONS", f"--listen {port}")
    await_port(port, tacho.start(*line.split()))
    assert fetch(f"http://127.0.0.1:{port}/metrics").status == 200
