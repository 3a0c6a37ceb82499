"""The launcher, with threads in the place of a cluster. The tasks are the real processes, with no JVM to wait for."""

import os
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial

from seatunnel_core.engines import launcher


class Threads:
    def __init__(self, settings, python):
        self.run_task = partial(launcher.run_task, python)

    def run(self, tasks, on_reply):
        pool = ThreadPoolExecutor(len(tasks))
        for done in as_completed([pool.submit(self.run_task, task) for task in tasks]):
            on_reply(done.result())

    def close(self):
        os._exit(0)


if __name__ == "__main__":
    launcher.Spark = Threads
    launcher.main()
