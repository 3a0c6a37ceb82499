"""From job files to Dagster definitions."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import dagster as dg

from seatunnel_core.api import ConfigError, SeaTunnelError
from seatunnel_core.service import Location, is_job_file
from seatunnel_dagster.assets import outlines
from seatunnel_dagster.assets.broken import BrokenJob, broken_definitions
from seatunnel_dagster.assets.catalog import Catalog
from seatunnel_dagster.assets.gc_pause import collection_paused
from seatunnel_dagster.assets.job import LoadedJob
from seatunnel_dagster.assets.specs import blaming_the_file, draft_specs, final_specs
from seatunnel_dagster.ops.job import job_definitions
from seatunnel_dagster.resource import SeaTunnelResource, environment_of
from seatunnel_dagster.translator import SeaTunnelTranslator


def build_definitions(
    path: str | os.PathLike[str],
    *,
    resource: SeaTunnelResource | None = None,
    translator: SeaTunnelTranslator | None = None,
    external_assets: bool = True,
    strict: bool = False,
) -> dg.Definitions:
    """Definitions for a job file, or for every one at any depth in a folder.

    A job NAME gives an asset for each dataset that it writes, the job `NAME`, and either `NAME_schedule`
    or, for a stream, `NAME_sensor`. This opens no connection and touches no state.

    Turn `external_assets` off if your own assets have the keys of what the jobs read.
    The assets of a job that cannot be loaded say why. With `strict`, or if the environment has
    SEATUNNEL_STRICT=1, it raises SeaTunnelError instead.
    """
    path = Path(os.path.abspath(path))
    return define_jobs(
        path,
        lambda file: LoadedJob(file, partial(environment_of, resource)),
        partial(Catalog, path if path.is_dir() else path.parent, translator),
        external_assets=external_assets,
        strict=strict,
    )


@collection_paused()
def define_jobs(
    path: Path,
    load: Callable[[Path], LoadedJob],
    new_catalog: Callable[[], Catalog],
    *,
    external_assets: bool,
    strict: bool,
) -> dg.Definitions:
    """The definitions of every job file at `path`, each read by `load`. See `build_definitions`."""
    jobs: dict[Path, LoadedJob] = {}
    errors: dict[Path, SeaTunnelError] = {}
    for file in job_files(path):
        with _noting(errors, file):
            jobs[file] = load(file)
    earlier = outlines.recall(path)
    while True:
        # Again after each failure, so that no job is joined to the assets of one that is not there.
        known = len(errors)
        catalog = new_catalog()
        catalog.keys_of_broken_jobs = outlines.keys_in(earlier, errors)
        jobs = {file: job for file, job in jobs.items() if file not in errors}
        specs, parts = _define(jobs, catalog, errors)
        if len(errors) == known:
            break
    if errors and (strict or os.environ.get("SEATUNNEL_STRICT") == "1"):
        first, *others = errors.values()
        first.message = "\n".join([first.message, *map(str, others)])
        raise first.with_traceback(None) from None  # the fault is in a job file, not in the frames below
    now = {str(file): earlier[str(file)] for file in errors if str(file) in earlier}
    now |= {str(file): outlines.outline_of(job, specs[file]) for file, job in jobs.items()}
    if now != earlier:
        outlines.remember(path, now)
    root = path if path.is_dir() else path.parent
    parts += _define_broken(errors, earlier, root, {job.name for job in jobs.values()}, specs)
    written = {spec.key for own in specs.values() for spec in own}
    inputs = [spec for key, spec in catalog.external.items() if external_assets and key not in written]
    return dg.Definitions.merge(*parts, dg.Definitions(assets=inputs))


def job_files(path: Path) -> list[Path]:
    """The job files at a path. Names that start with `_` or `.` are left out, for included fragments."""
    if not path.is_dir():
        return [path]
    visible = (
        file for file in path.rglob("*") if not any(p[0] in "._" for p in file.relative_to(path).parts)
    )
    if not (found := sorted(filter(is_job_file, visible))):
        raise ConfigError("this folder holds no job file. Add a .conf file.", location=Location(str(path)))
    return found


def _define(
    jobs: Mapping[Path, LoadedJob], catalog: Catalog, errors: dict[Path, SeaTunnelError]
) -> tuple[dict[Path, list[dg.AssetSpec]], list[dg.Definitions]]:
    def for_each(step: Callable[[Path, LoadedJob], object]) -> None:
        for file, job in jobs.items():
            if file not in errors:
                with _noting(errors, file), blaming_the_file(job.plan):
                    step(file, job)

    specs: dict[Path, list[dg.AssetSpec]] = {}
    parts: list[dg.Definitions] = []
    for_each(lambda _, job: catalog.claim(job.plan))
    for_each(lambda file, job: specs.update({file: draft_specs(job, catalog)}))
    for_each(lambda file, job: specs.update({file: final_specs(job, specs[file])}))
    _check_graph(specs, errors)
    for_each(lambda file, job: parts.extend(job_definitions(job, specs[file])))
    return specs, parts


def _define_broken(
    errors: Mapping[Path, SeaTunnelError],
    known: outlines.Outlines,
    root: Path,
    names: set[str],
    specs: dict[Path, list[dg.AssetSpec]],
) -> Iterator[dg.Definitions]:
    """The definitions of the broken files. It adds to the other jobs' `names` and `specs`."""
    for file, error in errors.items():
        if outline := known.get(str(file)):
            # The job as it last was, unless that would now clash with another's name or assets.
            clashes: dict[Path, SeaTunnelError] = {}
            with _noting(clashes, file):
                job = BrokenJob(file, error, outline)
                _check_graph({**specs, file: job.specs}, clashes)
            if not clashes and job.name not in names:
                yield from job_definitions(job, job.specs)
                specs[file] = job.specs
                names.add(job.name)
    for file, error in errors.items():
        definitions = broken_definitions(file, root, error, names)
        names.update(one.name for one in definitions.jobs or ())
        yield definitions


def _check_graph(specs: Mapping[Path, Sequence[dg.AssetSpec]], errors: dict[Path, SeaTunnelError]) -> None:
    """Note a key that two jobs share, or a cycle, for which Dagster would refuse the whole code location."""
    owners: dict[dg.AssetKey, Path] = {}
    for file, key in ((file, spec.key) for file, own in specs.items() for spec in own):
        if (other := owners.setdefault(key, file)) != file:
            message = f"{other} has the asset {key.to_user_string()} too. Rename the job or its target."
            errors.setdefault(file, ConfigError(message, location=Location(str(file))))
    deps = {spec.key: [dep.asset_key for dep in spec.deps] for own in specs.values() for spec in own}
    try:
        TopologicalSorter(deps).prepare()
    except CycleError as error:
        file = max(owners[key] for key in error.args[1])
        names = (key.to_user_string() for key in error.args[1])
        message = f"these assets feed each other: {' -> '.join(names)}. Give one job another target."
        errors.setdefault(file, ConfigError(message, location=Location(str(file))))


@contextmanager
def _noting(errors: dict[Path, SeaTunnelError], file: Path) -> Iterator[None]:
    try:
        yield
    except SeaTunnelError as error:
        errors[file] = error
