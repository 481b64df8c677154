"""The agent, the services that it follows, and real ClickHouse servers, all on loopback."""

import json
import re
import subprocess

from flight import ask, wait_until
from servers import await_port, fetch, free_port
from support import TIMEOUT_S

PASSWORD = "s3cret 'word"
AWKWARD = "it's \"a\"\nb\\'); DROP TABLE tacho.zones_v1; --\t%_ü"

CONFIG = """<yandex>
  <logger><level>error</level><console>1</console></logger>
  <listen_host>127.0.0.1</listen_host>
  <http_port>{http}</http_port><tcp_port>{tcp}</tcp_port>
  <path>{folder}/data/</path><tmp_path>{folder}/tmp/</tmp_path>
  <mark_cache_size>5368709120</mark_cache_size>
  <users_config>users.xml</users_config>
  <remote_servers><pair>{shards}</pair></remote_servers>
</yandex>"""
SHARD = "<shard><replica><host>127.0.0.1</host><port>{}</port></replica></shard>"
USER = """<{0}><password>{1}</password><networks><ip>127.0.0.1</ip></networks>
  <profile>default</profile><quota>default</quota></{0}>"""
USERS = f"""<yandex><profiles><default/></profiles><quotas><default/></quotas>
  <users>{USER.format("default", "")}{USER.format("guarded", PASSWORD)}</users></yandex>"""


class Shard:
    def __init__(self, tacho, program, tcp_port, tcp_ports):
        self.tacho, self.program, self.port = tacho, program, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.folder = tacho.work_dir / f"shard{tcp_port}"
        self.folder.mkdir()
        shards = "".join(map(SHARD.format, tcp_ports))
        config = CONFIG.format(http=self.port, tcp=tcp_port, folder=self.folder, shards=shards)
        (self.folder / "config.xml").write_text(config)
        (self.folder / "users.xml").write_text(USERS)
        self.start()

    def start(self):
        command = (self.program, f"--config-file={self.folder}/config.xml")
        with open(self.folder / "log", "a") as log:
            self.process = self.tacho.start_program(*command, stdout=log, stderr=log)
        await_port(self.port, self.process)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def ask(self, sql):
        answer = fetch(f"{self.url}/", sql.encode())
        assert answer.status == 200, answer.body
        return answer.body.decode().strip()


def start_shards(tacho, program):
    """Two servers that know each other as the cluster `pair`."""
    ports = [free_port(), free_port()]
    return [Shard(tacho, program, port, ports) for port in ports]


class Agent:
    def __init__(self, tacho, *options, **keywords):
        self.log_path = tacho.work_dir / "agent.log"
        self.state = tacho.work_dir / "state"
        with open(self.log_path, "w") as log:
            fixed = ("agent", "--listen", "127.0.0.1:0", "--state", self.state, "--interval", "1s")
            self.process = tacho.start(*fixed, *options, stderr=log, **keywords)
        self.await_log("/metrics")
        self.url = re.search(r"(http://\S+)/metrics", self.log())[1]

    def log(self):
        return self.log_path.read_text()

    def await_log(self, words):
        wait_until(lambda: words in self.log() or self.process.poll() is not None)
        assert words in self.log()

    def metrics(self):
        return fetch(f"{self.url}/metrics").body.decode()

    def series(self, name):
        """A list of (labels, value)."""
        lines = re.findall(rf"^{name}(?:{{(.*)}})? (\S+)$", self.metrics(), re.MULTILINE)
        pair = r'(\w+)=("(?:[^"\\]|\\.)*")'
        return [
            (
                {key: json.loads(it, strict=False) for key, it in re.findall(pair, text)},
                float(value),
            )
            for text, value in lines
        ]

    def total(self, name, /, **wanted):
        return sum(value for labels, value in self.series(name) if wanted.items() <= labels.items())

    def stop(self):
        self.process.terminate()
        assert self.process.wait(TIMEOUT_S) == 0, self.log()


class Service:
    """hosts/fleet_scene.c, with the recorder on."""

    def __init__(self, tacho, program, settings="on"):
        options = {"env": {"TACHO": settings}, "stderr": subprocess.DEVNULL}
        self.process = tacho.start_program(program, **options)
        self.do("nothing")

    def do(self, *lines):
        for line in lines:
            assert ask(self.process, line) == "done"

    def end(self, last_line=""):
        self.process.communicate(last_line, TIMEOUT_S)
