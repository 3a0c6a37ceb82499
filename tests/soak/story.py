"""One seeded story: a job, and rounds of work on its source, each with a fault.

After every green run the target must equal the model. After every fault the job must become green again, by
running it or by a repair that its error names.
"""

import os
import shutil
import signal
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import psutil

from seatunnel_core import SeaTunnelError, run_job
from tests.soak import sinks, sources, systems
from tests.soak.world import World
from tests.support.project import wait_until

EVERY_KIND = (
    *("postgres", "mariadb", "kafka", "duckdb", "dlt", "iceberg", "delta", *systems.KINDS),
    *("bulk", "processes"),
)
ROUNDS = 8
POINTS = (
    *("after:begin", "after:write", "before:prepare", "after:prepare", "after:gate"),
    *("before:decide", "after:decide", "before:complete", "after:complete"),
)
ENV = "job.retry.interval.seconds = 0.05, lease.timeout.seconds = 1"
_TRIES_TO_BE_GREEN = 4


class WrongGreenRun(AssertionError):
    pass


class Story:
    def __init__(self, seed, world, kinds):
        self.world, self.random, self.project = world, world.random, world.project
        self.counts, self.log = Counter(), []
        self._draw_job(kinds)
        parallelism = self.random.choice([1, 2])
        more = self.source.env
        if "processes" in kinds and not more and self.random.random() < 0.06:
            more = "engine = processes"
        env = f"job.name = soak_{seed}, parallelism = {parallelism}, {ENV}, {more}"
        self.job = self.project.job(
            self.source.block(), self.sink.block(), getattr(self.source, "transform", ""), env
        )
        self.log.append(self.job.read_text())
        self._state = self.project / ".seatunnel/state.db"

    def _draw_job(self, kinds):
        world, choice = self.world, self.random.choice
        served = [kind for kind in ("postgres", "mariadb") if kind in kinds]
        databases = ["sqlite", *served] + ["duckdb"] * ("duckdb" in kinds)
        lakes = [kind for kind in sinks.LAKES if kind in kinds]
        others = ["changes"] * 3 * bool(served) + ["topic"] * ("kafka" in kinds) + ["lake"] * len(lakes)
        reading = choice(["files", "table", "cursor"] * 2 + others + systems.having("source", kinds) * 3)
        origin = systems.load(reading) if reading in systems.KINDS else None
        nature = getattr(origin, "READS_LIKE", reading)
        further = {kind: systems.load(kind) for kind in systems.having("sink", kinds)}
        if nature == "table":
            further = {kind: system for kind, system in further.items() if system.CAN_OVERWRITE}
        keyless = ["folder", *[kind for kind, system in further.items() if not system.TAKES_KEYS]]
        tables = databases + ["dlt"] * ("dlt" in kinds) + lakes + [k for k in further if k not in keyless]
        writing = choice(tables if nature == "changes" else [*keyless, *tables])
        may_be_bulk = "bulk" in kinds and reading in ("files", "table", "cursor") and served
        if is_bulk := may_be_bulk and self.random.random() < 0.25:
            writing = choice(["plain_mariadb" if kind == "mariadb" else kind for kind in served])
        is_keyed = writing not in keyless and (nature == "changes" or choice([True, False]))
        self.source = {
            "files": lambda: sources.Files(world),
            "lake": lambda: sources.Lake(world, choice(lakes), updates=is_keyed),
            "topic": lambda: sources.Topic(world),
            "table": lambda: sources.Table(world, choice(databases)),
            "cursor": lambda: sources.Cursor(world, choice(databases), updates=is_keyed),
            "changes": lambda: sources.Changes(world, choice(served)),
        }.get(reading, lambda: origin.source(world, is_keyed=is_keyed))()
        world.callback(self.source.close)
        self.source.is_bulk = is_bulk
        overwrites = nature == "table" or choice([True, False, False])
        options = f"data_save_mode = {'DROP_DATA' if overwrites else 'APPEND_DATA'}"
        if writing in further:
            overwrites = overwrites and further[writing].CAN_OVERWRITE
            self.sink = further[writing].sink(world, options, is_keyed=is_keyed)
        elif writing == "folder":
            # A folder that is only added to may lose files to a consumer, so that is only warned of.
            self.sink = sinks.Folder(world, options, restores_markers=not overwrites or choice([True, False]))
        elif writing in lakes:
            options += choice(["", ', partition_by = "bucket(3, id)"']) if writing == "iceberg" else ""
            self.sink = sinks.Lake(world, writing, f"{options}, primary_keys = [{'id' * is_keyed}]")
        elif writing == "dlt":
            destination = choice(["duckdb"] + ["postgres"] * ("postgres" in kinds))
            self.sink = sinks.Dlt(world, destination, f"{options}, primary_keys = [{'id' * is_keyed}]")
        else:
            self.sink = sinks.Database(world, writing, f"{options}, primary_keys = [{'id' * is_keyed}]")
        self.must_be_whole = overwrites or is_keyed
        sides = (self.source, self.sink)
        self.may_repeat = not is_keyed and any(getattr(side, "repeats", False) for side in sides)
        self.can_go_back = all(getattr(side, "can_go_back", True) for side in sides)

    def tell(self, rounds):
        self.source.work()
        if self.random.random() < 0.5:  # the first load has faults too
            self._meet(self.random.choice(self._faults_of_a_run()))
        self._settle()
        while self.counts["faults"] < rounds:
            if self.can_go_back and (self.random.random() < 0.3 or not (self.project / "old.db").exists()):
                self._back_up("old")
            if self.random.random() < 0.15 and (change := self.source.change_schema()):
                self.log.append(change)
            self.source.work()
            faults = self._faults_of_a_run()
            if self.can_go_back:
                faults += [self.restored_state, self.lost_state, self.restored_target]
                faults += [self.dropped_target] * self.must_be_whole
            self._meet(self.random.choice(faults))
            self._settle()

    def _faults_of_a_run(self):
        through_proxies = [self.cut_connection, self.silent_connection] * bool(self.world.proxies)
        on_servers = [self.server_crash] * bool(self.source.server or self.sink.server)
        anywhere = [self.kill, self.kill, self.interrupt, self.pause, self.rival_run]
        return anywhere + through_proxies + on_servers + [self.held_file] * bool(self.world.duckdbs)

    def _meet(self, fault):
        """Only a fault that has happened is counted: a run may end before the step that it was meant for."""
        self.log.append(f"fault: {fault.__name__}")
        if fault() is not False:
            self.counts.update(["faults", fault.__name__])

    # Runs

    def _run(self, **options):
        """In this process. Returns the error, or None."""
        try:
            run_job(self.job, **options)
        except SeaTunnelError as error:
            return self._ended(str(error))
        return self._ended(None)

    def _run_apart(self, action):
        """In a process of its own, which does something at a step of the protocol."""
        self.log.append(point := self.random.choice(POINTS))
        (self.project / "fired").unlink(missing_ok=True)
        return lambda: self.project.cli("run", "-c", self.job, fault=(point, action))

    def _judge(self, done):
        assert "Traceback" not in done.stderr, done.stderr
        self._ended(f"exit {done.returncode}: {done.stderr}" if done.returncode else None)
        return (self.project / "fired").exists()

    def _ended(self, error):
        self.log.append(f"  red: {error}" if error else "  green")
        self.counts["red runs" if error else "green runs"] += 1
        if not error:
            self._compare()
        return error

    def _compare(self):
        def counted(rows):
            return Counter(frozenset((k, v) for k, v in row.items() if v is not None) for row in rows)

        right, found = counted(self.source.rows.values()), counted(self.sink.rows())
        if self.may_repeat:
            found = Counter(set(found))
        if found != right:
            missing, extra = (
                [dict(row) for row in rows.elements()] for rows in (right - found, found - right)
            )
            raise WrongGreenRun(
                f"{len(missing)} rows missing: {missing[:2]}; {len(extra)} extra: {extra[:2]}"
            )

    def _settle(self):
        assert any(self._run() is None for _ in range(_TRIES_TO_BE_GREEN)), "the job does not become green"

    @contextmanager
    def _paused_run(self):
        """The block runs while a run is frozen at a step. Yields whether it came to that step."""
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(self._run_apart("pause_and_tell"))
            wait_until(lambda: running.done() or any(self.project.folder.glob("paused-*")), 120)
            pid = None
            for sign in self.project.folder.glob("paused-*"):
                pid = int(sign.name.removeprefix("paused-"))
                sign.unlink()
                wait_until(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)  # noqa: B023
            try:
                yield bool(pid)
            finally:
                if pid:
                    os.kill(pid, signal.SIGCONT)
            self._judge(running.result())

    # Faults

    def kill(self):
        return self._judge(self._run_apart("kill")())

    def interrupt(self):
        done = self._run_apart("interrupt")()
        has_fired = (self.project / "fired").exists()
        if has_fired and "STREAMING" in self.source.env and done.returncode == 0:
            # A stream that is told to stop claims only what it has read. The next run must bring the rest.
            self.log.append("  stopped")
            return True
        return self._judge(done)

    def pause(self):
        """Another run takes the job over, and then the first wakes up."""
        with self._paused_run() as is_paused:
            if is_paused:
                self._run()
        return is_paused

    def rival_run(self):
        with ThreadPoolExecutor(2) as pool:
            outcomes = [pool.submit(run_job, self.job) for _ in range(2)]
        for error in (outcome.exception() for outcome in outcomes):
            assert isinstance(error, SeaTunnelError | None), error
            self._ended(error and str(error))

    def held_file(self):
        """From some step of a run on, another process has a DuckDB file open for longer than one try waits."""
        db = self.random.choice(self.world.duckdbs)
        with ExitStack() as holders, self._paused_run() as is_paused:
            is_held = is_paused and db.path.exists() and holders.enter_context(db.held_elsewhere(seconds=3))
        return bool(is_held)

    def cut_connection(self):
        return self._break_a_connection("cut")

    def silent_connection(self):
        return self._break_a_connection("silence")

    def _break_a_connection(self, how):
        """At a request of the job's, whichever step that belongs to."""
        proxy = self.random.choice(list(self.world.proxies.values()))
        requests_left = [self.random.randrange(1, 120)]

        def count(request):
            requests_left[0] -= 1
            if requests_left[0] == 0:
                getattr(proxy, how)()

        proxy.on_request = count
        self._run()
        proxy.on_request = None
        return requests_left[0] <= 0

    def server_crash(self):
        server = self.random.choice([side.server for side in (self.source, self.sink) if side.server])
        with self._paused_run() as is_paused:
            server.restart()
        return is_paused

    def restored_state(self):
        self._settle()
        self._back_up("current")
        self._copy_state(self.project / "old.db", self._state)
        self._repair(lambda: self._copy_state(self.project / "current.db", self._state))

    def lost_state(self):
        self._back_up("current")
        shutil.rmtree(self._state.parent)
        self._repair(lambda: self._copy_state(self.project / "current.db", self._state))

    def restored_target(self):
        self._settle()
        self._back_up("current")
        self.sink.restore("old")
        self._repair(lambda: self.sink.restore("current"))

    def dropped_target(self):
        self.sink.drop()
        self._repair(None)

    def _repair(self, put_back):
        """The job may go on if it can be right. If it refuses, it must do so for good, and name a repair."""
        self.source.work()
        errors = [self._run() for _ in range(3)]
        if errors[0] is None:
            return
        assert all(errors), "the refusal does not last"
        if put_back and (self.random.random() < 0.5 or "--full-refresh" not in errors[-1]):
            self.log.append("put it back")
            put_back()
        else:
            self.log.append("full refresh")
            assert "--full-refresh" in errors[-1] and self._run(full_refresh=True) is None

    def _back_up(self, name):
        self._copy_state(self._state, self.project / f"{name}.db")
        self.sink.back_up(name)

    def _copy_state(self, origin, copy):
        copy.parent.mkdir(exist_ok=True)
        with closing(sqlite3.connect(origin)) as one, closing(sqlite3.connect(copy)) as other:
            one.backup(other)


def tell_story(seed, servers, kinds=EVERY_KIND, rounds=ROUNDS):
    """Returns what it counted. A failure has the story so far as a note."""
    with World(seed, servers) as world:
        story = Story(seed, world, kinds)
        try:
            story.tell(rounds)
        except BaseException as error:
            error.add_note("\n".join(story.log))
            raise
        return story.counts
