"""The resource through which jobs run."""

import os
from collections.abc import Iterator, Mapping
from functools import partial

import dagster as dg

from seatunnel_core.api import SeaTunnelError
from seatunnel_core.service import Settings
from seatunnel_dagster.assets.job import Environment
from seatunnel_dagster.execution.materialize import materialize
from seatunnel_dagster.execution.sync import Event, Result


class SeaTunnelResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """Where jobs keep their state, and the values of their variables. Any text may be an `EnvVar`."""

    state_url: str | None = None
    """A PostgreSQL URL. The default is SEATUNNEL_STATE_URL."""
    state_dir: str | None = None
    """The default is SEATUNNEL_STATE_DIR, or else `.seatunnel` beside the job file."""
    variables: dict[str, str] = {}  # noqa: RUF012, pydantic copies it
    secrets: dict[str, str] = {}  # noqa: RUF012
    """Variables whose values are kept out of logs, errors and metadata. Give each as an `EnvVar`."""

    def run(
        self, context: dg.AssetExecutionContext, variables: Mapping[str, object] | None = None
    ) -> Iterator[Result | Event]:
        """In the body of `@seatunnel_assets`: load the selected assets. Yield what it gives."""
        return materialize(context, partial(environment_of, self), variables)


def environment_of(resource: SeaTunnelResource | None, *, at_load: bool = False) -> Environment:
    """The variables and settings that a resource gives. `at_load`, an environment variable may be missing."""

    def value(text: str) -> str:
        if not isinstance(text, dg.EnvVar):
            return text
        if text.env_var_name not in os.environ and not at_load:
            raise SeaTunnelError(f"the environment variable {text.env_var_name} is not set. Set it for runs.")
        return os.environ.get(text.env_var_name, text.env_var_name)

    if resource is None:
        return Environment()
    settings = Settings(
        secrets={name: value(text) for name, text in resource.secrets.items()},
        state_dir=resource.state_dir and value(resource.state_dir),
        state_url=resource.state_url and value(resource.state_url),
    )
    return Environment({name: value(text) for name, text in resource.variables.items()}, settings)
