"""`make soak`: tells seeded stories until enough faults have happened, and prints the seed of any that fails."""

import argparse
import itertools
import logging
import multiprocessing
import os
import random
import signal
import sys
import time
import traceback
from collections import Counter

from tests.support.project import ROOT

PLUGINS = str(ROOT / "tests/support/plugins")
SECONDS_FOR_A_STORY = 150


class Hang(BaseException):
    """Not an Exception, which the product would take for a fault to recover from."""


def give_up(number, frame):
    raise Hang


def work(seeds, outcomes, kinds):
    from tests.soak.story import EVERY_KIND, WrongGreenRun, tell_story
    from tests.soak.world import Servers

    logging.getLogger("seatunnel").setLevel(logging.ERROR)
    signal.signal(signal.SIGALRM, give_up)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that its servers are stopped
    with Servers() as servers:
        for seed in iter(seeds.get, None):
            try:
                # Again and again, since cleaning up after a hang can hang too.
                signal.setitimer(signal.ITIMER_REAL, SECONDS_FOR_A_STORY, 60)
                outcomes.put(tell_story(seed, servers, kinds or EVERY_KIND))
            except (Exception, Hang) as error:
                replay = f"make soak SEED={seed} FAULTS=1" + f' KINDS="{" ".join(kinds)}"' * bool(kinds)
                print(f"{traceback.format_exc()}\nReplay it with: {replay}\n", flush=True)
                outcomes.put(
                    Counter(["wrong green runs" if isinstance(error, WrongGreenRun) else "other failures"])
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="That of the first story.")
    parser.add_argument("--kinds", nargs="*", default=[], help="Only these systems, beside files and SQLite.")
    asked = parser.parse_args()
    os.environ.update(PYTHONPATH=PLUGINS, AWS_EC2_METADATA_DISABLED="true")
    for name in ("SEATUNNEL_STATE_DIR", "SEATUNNEL_STATE_URL"):
        os.environ.pop(name, None)
    print(f"Seeds from {asked.seed}", flush=True)

    seeds, outcomes, started = multiprocessing.Queue(), multiprocessing.Queue(), time.monotonic()
    workers = [
        multiprocessing.Process(target=work, args=(seeds, outcomes, asked.kinds), daemon=True)
        for _ in range(min(asked.workers, asked.faults))
    ]
    numbers, busy = itertools.count(asked.seed), len(workers)
    counts = Counter({"wrong green runs": 0, "other failures": 0})
    for worker in workers:
        worker.start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for _ in workers:
        seeds.put(next(numbers))
    while busy:
        counts.update(outcomes.get())
        counts["stories"] += 1
        failures = counts["wrong green runs"] + counts["other failures"]
        goes_on = counts["faults"] + failures < asked.faults
        seeds.put(next(numbers) if goes_on else None)
        busy -= not goes_on
    for worker in workers:
        worker.join()
    for name, count in sorted(counts.items()):
        print(f"{count:6,}  {name.replace('_', ' ')}")
    print(f"in {time.monotonic() - started:.0f} s")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
