"""socket.request, the links by descriptors, and threads that take turns at an event loop."""

import os
import shlex
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import await_port, fetch, free_port
from support import PREFIX, TIMEOUT_S

STALL_NS, IDLE_NS = 30e6, 400e6
REQUESTS = """select data ->> 'bytes_in' as taken, data ->> 'bytes_out' as given, duration_ns
    from markers where name = 'socket.request' order by start_ns"""


def sizes(requests):
    return [(request["taken"], request["given"]) for request in requests]


def test_a_request_has_its_whole_reply_and_no_idle_time(tacho, host):
    requests = tacho.query(tacho.record(host("plain_requests"), "keep_alive"), REQUESTS)
    assert sizes(requests) == [(1, 10), (2, 20), (3, 30)]
    assert requests[1]["duration_ns"] >= STALL_NS
    assert max(request["duration_ns"] for request in requests) < IDLE_NS * 0.9


@pytest.mark.parametrize("scenario", ["forked", "duplicated", "by_stdio", "spawning", "pool"])
def test_a_request_follows_its_socket(tacho, host, scenario):
    requests = tacho.query(tacho.record(host("plain_requests"), scenario), REQUESTS)
    assert sizes(requests) == [(5, 7)] and requests[0]["duration_ns"] >= STALL_NS


def test_a_linked_program_has_requests(tacho, host):
    env = {"LD_PRELOAD": PREFIX / "lib" / "libtacho.so", "TACHO": "on"}
    server = tacho.start_program(host("plain_requests"), "http", env=env)
    url = f"http://127.0.0.1:{int(server.stdout.readline())}"
    assert [fetch(f"{url}/{path}").body for path in ("slow", "next")] == [b"ok", b"ok"]
    tacho("dump", server.pid, "-o", "r.tacho")
    assert tacho.query("r.tacho", REQUESTS)[0]["duration_ns"] >= STALL_NS


def test_a_reply_that_does_not_fit_lasts_until_it_is_out(tacho, host):
    requests = tacho.query(tacho.record(host("plain_requests"), "bulk"), REQUESTS)
    assert sizes(requests) == [(5, 8 << 20)]


def test_a_reused_number_gives_no_request(tacho, host):
    assert tacho.query(tacho.record(host("plain_requests"), "reused"), REQUESTS) == []


@pytest.mark.parametrize("setting", ["socket.request.enabled=off", "Requests.threshold=10s"])
def test_requests_take_the_settings_for_a_name(tacho, host, setting):
    recording = tacho.record(host("plain_requests"), "forked", settings=setting)
    assert tacho.query(recording, REQUESTS) == []


def test_a_thread_that_awaits_its_turn_is_idle_and_a_blocked_callback_is_not(tacho, host):
    recording = tacho.record(host("plain_requests"), "turns")
    (busy,) = tacho.query(
        recording, "select max(duration_ns) as ns from markers where name = 'loop.busy'"
    )
    assert STALL_NS <= busy["ns"] < IDLE_NS * 0.9


def first_cause(tacho, recording):
    return tacho.json("why", recording)["causes"][0], tacho("why", recording).stdout


def assert_leads_to_nap(tacho, recording, via):
    cause, text = first_cause(tacho, recording)
    assert cause["root"] and cause["root"]["link"] == "traced", text
    assert "planted_nap" in cause["root"]["stack"] and cause["chain"][0]["via"] == via, text


@pytest.mark.parametrize("scenario, via", [("lines", "socket"), ("unread_waker", "eventfd")])
def test_a_wait_that_no_read_wrapper_sees_is_linked(tacho, host, scenario, via):
    assert_leads_to_nap(tacho, tacho.record(host("plain_requests"), scenario), via)


def test_a_full_pipe_leads_to_its_reader(tacho, host):
    program = shlex.quote(str(host("plain_requests")))
    recording = tacho.record("sh", "-c", f"{program} logging | {program} log_reader")
    assert_leads_to_nap(tacho, recording, "pipe")


def test_a_reader_outside_the_recording_is_named(tacho, host):
    program = shlex.quote(str(host("plain_requests")))
    run = f"{shlex.quote(str(tacho.path))} run -o r.tacho --"
    tacho.run_program("sh", "-c", f"{run} {program} logging | {program} log_reader")
    cause, text = first_cause(tacho, "r.tacho")
    assert cause["root"] and cause["root"]["peer"].endswith(" (plain_requests)"), text


UNENDED = "select duration_ns from markers where name = 'socket.request' and phase = 'start'"


def dump_when_settled(tacho, host, scenario, settings=""):
    server = tacho.start("exec", "--", host("plain_requests"), scenario, env={"TACHO": settings})
    assert server.stdout.readline()
    time.sleep(0.4)
    tacho("dump", server.pid, "-o", "r.tacho")
    return "r.tacho"


def snapshots(tacho):
    return list(tacho.region_dir.glob("*.snapshot.tacho"))


def assert_leads_to_holder(tacho, recording):
    cause, text = first_cause(tacho, recording)
    assert "had not ended" in text and "planted_holder" in cause["root"]["stack"], text


def test_a_dump_has_the_request_that_hangs(tacho, host):
    recording = dump_when_settled(tacho, host, "behind_mutex")
    assert len(tacho.query(recording, UNENDED)) == 1
    assert_leads_to_holder(tacho, recording)


def test_a_request_can_hang_in_an_epoll_that_is_not_its_loop(tacho, host):
    assert len(tacho.query(dump_when_settled(tacho, host, "in_other_epoll"), UNENDED)) == 1


@pytest.mark.parametrize(
    "scenario", ["kept_alive", "one_way", "one_way_loop", "hung_up", "handed_over"]
)
def test_an_idle_server_has_no_open_request(tacho, host, scenario):
    recording = dump_when_settled(tacho, host, scenario)
    assert tacho.query(recording, REQUESTS) and tacho.query(recording, UNENDED) == []


def test_a_request_that_hangs_past_its_budget_is_saved_once(tacho, host):
    env = {"TACHO": "socket.request.budget=500ms,snapshot_after=100ms,snapshot_interval=1ms"}
    tacho.start("exec", "--", host("plain_requests"), "behind_mutex", env=env)
    end = time.monotonic() + TIMEOUT_S
    while not snapshots(tacho) and time.monotonic() < end:
        time.sleep(0.05)
    time.sleep(0.6)
    (snapshot,) = snapshots(tacho)
    assert "socket.request, still running, passed its budget" in tacho("report", snapshot).stdout
    assert_leads_to_holder(tacho, snapshot)


@pytest.mark.parametrize("name, count", [("socket.request", 1), ("Requests", 1), ("*", 0)])
def test_a_request_that_ends_past_its_own_budget_is_saved(tacho, host, name, count):
    # Without Tacho's thread nothing looks for open requests.
    env = {"TACHO": f"{name}.budget=10ms,Requests.threshold=10s,service=off"}
    tacho("exec", "--", host("plain_requests"), "duplicated", env=env)
    assert [sizes(tacho.query(path, REQUESTS)) for path in snapshots(tacho)] == [[(5, 7)]] * count


PROXY_CONF = """daemon off; master_process off; pid nginx.pid; error_log errors;
events {{}}
http {{
    access_log off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
    scgi_temp_path t;
    upstream backend {{ server 127.0.0.1:$backend; {pool} }}
    server {{
        listen 127.0.0.1:{port};
        location / {{
            proxy_pass http://backend; proxy_http_version 1.1; proxy_set_header Connection '';
        }}
    }}
}}
"""


@pytest.mark.parametrize("pool", ["", "keepalive 8;"], ids=["connects", "keeps_alive"])
def test_why_names_the_slow_function_behind_nginx(tacho, host, require, pool):
    port, folder = free_port(), tacho.work_dir
    script = f""""$0" http | {{
        read backend; echo "{PROXY_CONF.format(port=port, pool=pool)}" > nginx.conf
        exec "$1" -p "$PWD" -e errors -c nginx.conf; }}"""
    command = ("sh", "-c", script, host("plain_requests"), require("nginx"))
    server = tacho.start("run", "-o", "r.tacho", "--", *command)
    await_port(port, server)
    paths = ["slow" if i % 40 == 39 else "quick" for i in range(600)]
    with ThreadPoolExecutor(4) as clients:
        bodies = set(clients.map(lambda path: fetch(f"http://127.0.0.1:{port}/{path}").body, paths))
    assert bodies == {fetch(f"http://127.0.0.1:{port}/quit").body} == {b"ok"}
    os.kill(int((folder / "nginx.pid").read_text()), signal.SIGQUIT)
    assert server.wait(TIMEOUT_S) == 0

    # Each slow request of the backend holds up four of nginx's, three of which it has yet to read.
    assert_leads_to_nap(tacho, "r.tacho", "socket")
