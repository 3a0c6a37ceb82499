"""A Spark standalone cluster, a Flink session cluster and Celery, each with two workers."""

import ctypes
import fcntl
import json
import os
import shutil
import socket
import struct
import sys
import tempfile
from contextlib import contextmanager, suppress
from http.client import HTTPException
from importlib.util import find_spec
from pathlib import Path
from urllib.request import urlopen

import psutil

from tests.servers.base import free_port, need
from tests.support.project import BIN, wait_until

FLINK_PYTHON = Path(sys.prefix, "flink/bin/python")
# These JVMs live for seconds, so they are tuned for their start.
QUICK_JVM = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC", "SPARK_LOCAL_IP": "127.0.0.1"}
_NEW_NETWORK, _SET_FLAGS, _UP = 0x40000000, 0x8914, 0x41


@contextmanager
def loopback_only():
    """A network namespace for this thread and what it starts. PyFlink has ports that it binds on every address."""
    libc = ctypes.CDLL(None)
    need(sys.platform == "linux", "a network namespace", "make test` on Linux, as `root")
    with open("/proc/thread-self/ns/net") as before:
        need(libc.unshare(_NEW_NETWORK) == 0, "a network namespace", "sudo make test")
        try:
            with socket.socket() as any_socket:
                fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
            yield
        finally:
            assert libc.setns(before.fileno(), _NEW_NETWORK) == 0


def kill_with_children(process):
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


class Cluster:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="seatunnel-cluster-"))
        self.processes, self.workers = [], {}

    def start(self, *command, **environment):
        with open(self.folder / "log", "a") as log:
            options = {"cwd": self.folder, "env": os.environ | environment, "stdout": log, "stderr": log}
            self.processes.append(psutil.Popen(list(map(str, command)), **options))
        return self.processes[-1]

    def kill_worker_of(self, pid):
        """The whole worker on which that process runs, as if its host had gone."""
        ancestors = {process.pid for process in [psutil.Process(pid), *psutil.Process(pid).parents()]}
        [number] = [number for number, worker in self.workers.items() if worker.pid in ancestors]
        kill_with_children(self.workers.pop(number))

    def replace_dead_workers(self):
        for number, worker in self.workers.items():
            if worker.poll() is not None:
                self.workers[number] = self.start_worker(number)

    def ask(self, path):
        """Empty until the master is up. As it starts, Spark's answers every path with its front page."""
        url = f"http://127.0.0.1:{self.web_port}/{path}"
        with suppress(OSError, HTTPException, json.JSONDecodeError), urlopen(url, timeout=10) as reply:
            return json.load(reply)
        return {}

    @contextmanager
    def running(self):
        try:
            self.start_master()
            self.workers = {number: self.start_worker(number) for number in (1, 2)}
            wait_until(lambda: self.count_workers() == 2, 150)
            yield self
        finally:
            for process in self.processes:
                kill_with_children(process)
            shutil.rmtree(self.folder, ignore_errors=True)


class Spark(Cluster):
    def __init__(self):
        need(find_spec("pyspark"), "PySpark", "make setup")
        need(shutil.which("java"), "Java", "make servers")
        super().__init__()
        self.home = Path(find_spec("pyspark").origin).parent
        self.port, self.web_port = free_port(), free_port()
        self.arguments = ["--engine", "spark", "--master", f"spark://127.0.0.1:{self.port}"]

    def _start(self, role, host, *arguments):
        environment = {"SPARK_HOME": str(self.home), "SPARK_LOCAL_IP": host, "SPARK_LOCAL_HOSTNAME": host}
        environment["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"
        program = f"org.apache.spark.deploy.{role.lower()}.{role}"
        return self.start(self.home / "bin/spark-class", program, "--host", host, *arguments, **environment)

    def start_master(self):
        self._start("Master", "127.0.0.1", "--port", self.port, "--webui-port", self.web_port)
        wait_until(lambda: self.ask("json/"), 150)

    def start_worker(self, number):
        # On two addresses, since Spark gives a speculative attempt only to another host.
        resources = ["-c", 1, "-m", "1g", "-d", self.folder / str(number), "--webui-port", free_port()]
        return self._start("Worker", f"127.0.0.{number}", *resources, self.arguments[-1])

    def count_workers(self):
        return self.ask("json/").get("aliveworkers")

    def count_jobs(self):
        return len(self.ask("json/")["activeapps"])


class Flink(Cluster):
    def __init__(self):
        need(FLINK_PYTHON.exists() and shutil.which("java"), "PyFlink", "make servers")
        super().__init__()
        self.home = next(FLINK_PYTHON.parents[1].glob("lib/*/site-packages/pyflink"))
        self.web_port = free_port()
        self.arguments = ["--engine", "flink", "--master", f"127.0.0.1:{self.web_port}"]
        hosts = [
            "jobmanager.rpc.address",
            "jobmanager.bind-host",
            "taskmanager.bind-host",
            "taskmanager.host",
        ]
        self.settings = dict.fromkeys([*hosts, "rest.address", "rest.bind-address"], "127.0.0.1")
        self.settings |= {"rest.port": self.web_port, "jobmanager.rpc.port": free_port()}
        self.settings |= {"heartbeat.interval": 1000, "io.tmp.dirs": self.folder, "web.tmpdir": self.folder}

    def _start(self, role):
        options = [word for key, value in self.settings.items() for word in ("-D", f"{key}={value}")]
        folders = dict.fromkeys(["FLINK_LOG_DIR", "FLINK_PID_DIR"], str(self.folder))
        return self.start(self.home / f"bin/{role}.sh", "start-foreground", *options, **folders)

    def start_master(self):
        self._start("jobmanager")
        wait_until(lambda: self.ask("overview"), 150)  # a TaskManager that is too early waits ten seconds

    def start_worker(self, number):
        return self._start("taskmanager")

    def count_workers(self):
        return self.ask("overview").get("taskmanagers")

    def count_jobs(self):
        return self.ask("overview")["jobs-running"]


class Celery(Cluster):
    def __init__(self, redis, environment):
        need(find_spec("dagster_celery"), "dagster-celery", "make setup")
        super().__init__()
        url = f"redis://:{redis.password}@127.0.0.1:{redis.port}/0"
        self.config = {"broker": url, "backend": url}
        self.environment = environment

    def start_master(self):
        broker = self.config["broker"]
        (self.folder / "dagster_celery_config.py").write_text(f"broker_url = result_backend = {broker!r}")

    def start_worker(self, number):
        command = [BIN / "celery", "-A", "dagster_celery.app", "worker"]
        options = [
            "--concurrency=1",
            f"--hostname=w{number}@localhost",
            "--loglevel=info",
            "--without-mingle",
        ]
        return self.start(
            *command, *options, **self.environment, C_FORCE_ROOT="1", PYTHONPATH=str(self.folder)
        )

    def count_workers(self):
        return (self.folder / "log").read_text().count(" ready.")
