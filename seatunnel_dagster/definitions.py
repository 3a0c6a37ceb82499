"""From job files to Dagster definitions."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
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
from seatunnel_dagster.assets.schedules import schedule_of
from seatunnel_dagster.assets.specs import blaming_the_file, draft_specs, final_specs
from seatunnel_dagster.execution.materialize import materialize
from seatunnel_dagster.execution.sync import Event, Result
from seatunnel_dagster.ops.fan_out import fanned_out
from seatunnel_dagster.ops.multi_asset import assets_definition
from seatunnel_dagster.ops.receiver import receiver_definitions
from seatunnel_dagster.ops.stream import epoch_job
from seatunnel_dagster.ops.verify import verify_definitions, verify_keys
from seatunnel_dagster.resource import SeaTunnelResource, environment_of
from seatunnel_dagster.sensors.stream import stream_sensor
from seatunnel_dagster.sensors.upstream import upstream_sensor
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
    names = {job.name for job in jobs.values()}
    for file, error in errors.items():
        if str(file) in earlier and (job := _stand_in(file, error, earlier[str(file)], names, specs)):
            parts += [_job_definitions(job, job.specs), verify_definitions(job)]
            specs[file] = job.specs
            names.add(job.name)
    for file, error in errors.items():
        parts.append(broken_definitions(file, path if path.is_dir() else path.parent, error, names))
        names.update(job.name for job in parts[-1].jobs or ())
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
    for_each(lambda file, job: parts.append(_job_definitions(job, specs[file])))
    for_each(lambda _, job: parts.append(verify_definitions(job)))
    return specs, parts


def _stand_in(
    file: Path,
    error: SeaTunnelError,
    outline: outlines.JobOutline,
    names: Collection[str],
    specs: Mapping[Path, Sequence[dg.AssetSpec]],
) -> BrokenJob | None:
    """A broken job as it last was, unless that would now clash with the other jobs' names or assets."""
    clashes: dict[Path, SeaTunnelError] = {}
    with _noting(clashes, file):
        job = BrokenJob(file, error, outline)
        _check_graph({**specs, file: job.specs}, clashes)
    return None if clashes or job.name in names else job


def _job_definitions(job: LoadedJob, specs: Sequence[dg.AssetSpec]) -> dg.Definitions:
    def sync(context: dg.AssetExecutionContext) -> Iterator[Result | Event]:
        yield from materialize(context, job.environment)

    plan = job.plan
    assets = assets_definition(job, specs, sync, f"{job.name}__sync")
    assets = fanned_out(job, assets) if plan.fans_out else assets
    selection: dg.AssetSelection = dg.AssetSelection.assets(*assets.keys)
    if comparisons := verify_keys(job):
        selection -= dg.AssetSelection.checks(*comparisons)
    whole = dg.define_asset_job(
        job.name, selection, description=f"Runs `{plan.path.name}`.", tags=plan.env.dagster.tags
    )
    if plan.streaming:
        epoch = whole if plan.fans_out else epoch_job(job, specs)
        own = dg.Definitions(assets=[assets], jobs=[epoch], sensors=[stream_sensor(job, epoch)])
        return dg.Definitions.merge(own, receiver_definitions(job))
    sensors = [upstream_sensor(job, specs, whole)] if plan.env.dagster.on_upstream_change else []
    return dg.Definitions(
        assets=[assets], jobs=[whole], schedules=[schedule_of(plan, whole)], sensors=sensors
    )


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
