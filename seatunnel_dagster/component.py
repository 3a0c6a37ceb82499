"""Job files as a Dagster Component."""

import logging
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

import dagster as dg
from dagster.components import DefsStateConfig, DefsStateConfigArgs, ResolvedDefsStateConfig
from pydantic import Field, PrivateAttr

from seatunnel_core.api import SeaTunnelError
from seatunnel_core.service import FIRST_PARTITION, legal_name
from seatunnel_dagster.assets import discovery
from seatunnel_dagster.assets.catalog import Catalog
from seatunnel_dagster.assets.job import LoadedJob
from seatunnel_dagster.assets.specs import UNDISCOVERED
from seatunnel_dagster.definitions import define_jobs, job_files
from seatunnel_dagster.resource import SeaTunnelResource, environment_of
from seatunnel_dagster.translator import SeaTunnelDataset, SeaTunnelTranslator

log = logging.getLogger("seatunnel")

_STARTER = """\
# Paths are relative to this file. `seatunnel plugins NAME` lists a plugin's options.
env {
  dagster { schedule = "0 * * * *", group = "NAME_" }
}

source {
  FakeSource { row.num = 100, schema { fields { id = bigint, name = string } } }
}

sink {
  LocalFile { path = "DATA_", file_format_type = "parquet", data_save_mode = "DROP_DATA" }
}
"""


class _Scaffolder(dg.Scaffolder[Any]):
    """Writes a starter job for `dg scaffold defs`."""

    def scaffold(self, request: dg.ScaffoldRequest[Any]) -> None:
        folder, root = request.target_path, request.project_root or request.target_path
        data = Path(os.path.relpath(root / "data" / folder.name, folder)).as_posix()
        dg.scaffold_component(request, {"path": f"{folder.name}.conf"})
        (folder / f"{folder.name}.conf").write_text(
            _STARTER.replace("NAME_", folder.name).replace("DATA_", data)
        )


@dg.scaffold_with(_Scaffolder)
class SeaTunnelJobComponent(dg.StateBackedComponent, dg.Model, dg.Resolvable):
    """SeaTunnel job files as assets, checks, jobs, schedules and sensors.

    The tables that a pattern matches are kept in the definitions state, so loading needs no database.
    """

    path: str = Field(description="A job file, or a folder of them, from this component's folder.")
    variables: dict[str, str] = Field({}, description="Values for the jobs' variables.")
    secrets: dict[str, str] = Field(
        {}, description="For each secret variable, the name of the environment variable that holds it."
    )
    strict: bool = Field(
        False, description="Fail to load if a job is broken, or if `dg dev` cannot discover its tables."
    )
    defs_state: ResolvedDefsStateConfig = DefsStateConfigArgs.local_filesystem()

    _root: Path = PrivateAttr(default_factory=Path.cwd)
    _jobs: Path | None = PrivateAttr(None)

    @classmethod
    def load(cls, attributes: Any, context: dg.ComponentLoadContext) -> Self:
        component = super().load(attributes, context)
        component._root = Path(os.path.abspath(context.project_root))
        component._jobs = Path(os.path.abspath(context.path / component.path))
        return component

    @property
    def defs_state_config(self) -> DefsStateConfig:
        key = f"SeaTunnelJobComponent[{legal_name(self._name_of(self._path))}]"
        return DefsStateConfig.from_args(self.defs_state, default_key=key)

    def write_state_to_path(self, state_path: Path) -> None:
        found = {}
        for file in job_files(self._path):
            try:
                job = self._load({}, file)
            except SeaTunnelError:
                continue  # it is shown as broken
            if any(table.id.is_pattern for source in job.plan.sources for table in source.output_tables):
                plan = job.plan_afresh(job.environment(), partition=FIRST_PARTITION)
                found[self._name_of(file)] = discovery.discover(plan)
        state_path.write_text(discovery.dumps(found))

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        try:
            return super().build_defs(context)
        except SeaTunnelError as error:
            if self.strict:
                raise
            # `dg dev` refreshes the state as it loads, and a database that is down must not stop it.
            log.warning("could not discover tables: %s", error)
            kept = self.defs_state.model_copy(update={"refresh_if_dev": False})
            return dg.StateBackedComponent.build_defs(self.model_copy(update={"defs_state": kept}), context)

    def build_defs_from_state(
        self, context: dg.ComponentLoadContext, state_path: Path | None
    ) -> dg.Definitions:
        state = discovery.loads(state_path.read_text()) if state_path else {}
        translator = SeaTunnelTranslator()
        translator.get_asset_spec = self.get_asset_spec  # type: ignore[method-assign]
        # An input may be another component's asset, so none is declared here.
        catalog = partial(Catalog, self._root, translator)
        definitions = define_jobs(
            self._path, partial(self._load, state), catalog, external_assets=False, strict=self.strict
        )
        for spec in (spec for assets in definitions.assets or () for spec in getattr(assets, "specs", ())):
            if UNDISCOVERED in spec.tags:
                log.warning(
                    "the tables of %s are not discovered. Run `dg utils refresh-defs-state`",
                    spec.key.to_user_string(),
                )
        return definitions

    def get_asset_spec(self, dataset: SeaTunnelDataset) -> dg.AssetSpec:
        """Override this in a subclass, as in a SeaTunnelTranslator."""
        return dataset.default_spec

    @property
    def _path(self) -> Path:
        return self._jobs or Path(os.path.abspath(self.path))

    def _name_of(self, file: Path) -> str:
        return Path(os.path.relpath(file, self._root)).as_posix()

    def _load(self, state: Mapping[str, discovery.Discovered], file: Path) -> LoadedJob:
        secrets: dict[str, str] = {name: dg.EnvVar(variable) for name, variable in self.secrets.items()}
        resource = SeaTunnelResource(variables=self.variables, secrets=secrets)
        return LoadedJob(file, partial(environment_of, resource), discovered=state.get(self._name_of(file)))
