"""Drives a project's job `job` as Dagster's daemon would, a tick or a run at a time."""

import subprocess
import sys

import dagster as dg

from seatunnel_dagster import build_definitions
from seatunnel_dagster.execution.history import check_history
from tests.support.forks import run_module

# A run in a process of its own, as the launcher would start it, with an optional fault or parent run.
LAUNCH = """
import sys
import dagster as dg
import faults
from seatunnel_dagster import build_definitions

def job():
    in_process = dg.Definitions(executor=dg.in_process_executor)
    return dg.Definitions.merge(build_definitions("."), in_process).resolve_job_def("job")

if __name__ == "__main__":
    from launch import job
    parent, *fault = sys.argv[1:]
    if fault:
        faults.inject(*fault)
    with dg.DagsterInstance.get() as instance:
        again = dg.ReexecutionOptions.from_failure(parent, instance) if parent else None
        sys.exit(not dg.execute_job(dg.reconstructable(job), instance, reexecution_options=again).success)
"""


class Driver:
    def __init__(self, project, instance):
        self.project, self.instance = project, instance
        self.cursor = None

    def definitions(self):
        return build_definitions(self.project.folder)

    def tick(self):
        """The reason for a run, or for none."""
        definitions = self.definitions()
        context = dg.build_sensor_context(instance=self.instance, definitions=definitions, cursor=self.cursor)
        tick = definitions.resolve_sensor_def("job_sensor").evaluate_tick(context)
        self.cursor = tick.cursor
        return tick.run_requests[0].tags["seatunnel/reason"] if tick.run_requests else tick.skip_message

    def run(self, name="job", **options):
        return (
            self.definitions()
            .resolve_job_def(name)
            .execute_in_process(instance=self.instance, raise_on_error=False, **options)
        )

    def launch(self, *fault, parent=""):
        """Returns the exit code."""
        self.project.write("launch.py", LAUNCH)
        self.definitions()  # so that the run has no outline to store, which a fault at a rename would hit
        return run_module(
            "launch", [parent, *fault], self.project.folder, warm=("seatunnel_dagster",)
        ).returncode

    def start(self):
        command = [sys.executable, self.project.write("launch.py", LAUNCH), ""]
        self.project.processes.append(
            subprocess.Popen(command, cwd=self.project.folder, stderr=subprocess.DEVNULL)
        )
        return self.project.processes[-1]

    def latest(self):
        event = self.instance.get_latest_materialization_event(dg.AssetKey("out"))
        return {name: entry.value for name, entry in event.asset_materialization.metadata.items()}

    def check(self, name="sync_is_healthy", key="out"):
        """The last result of a check, as the asset's page has it."""
        return check_history(self.instance, dg.AssetKey.from_user_string(key), name).result
