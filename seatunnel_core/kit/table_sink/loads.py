"""The plain data that a table sink passes from its writers to its commit, by way of the job's state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from seatunnel_core.api import DataError, Json, TableId
from seatunnel_core.kit.continuity import Marker

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Staged:
    """A finished stage: one subtask's rows for one target."""

    name: str
    types: Mapping[str, str]
    """The native types that its values were fitted to."""
    details: Json = None
    """What `Stage.finish` returned."""


@dataclass(frozen=True)
class Load:
    """One target's part of a commit. `publish` goes by it, since the options may have changed since."""

    target: TableId
    types: Mapping[str, str] = field(default_factory=dict)
    """By name and in order, the native type of each column that is written. A target may have more."""
    key: Sequence[str] = ()
    """The columns by which rows are replaced and deleted. With none, rows are only added."""
    creates: bool = False
    """Whether the target was missing, or is to be recreated. Another job may have created it since."""
    overwrites: bool = False
    """Whether the target's old rows go. With `creates`, so does the old target itself."""
    stages: Sequence[Staged] = ()
    details: Json = None
    """Whatever `Destination.prepare` has added."""
    input_table: TableId | None = None
    """A table that goes to the target. An InfoFormat that leaves it out must guard its own location."""
    datasets: Sequence[str] = ()
    """The URIs that the sink gave for that table. The kit publishes only while it gives the same."""


class InfoFormat:
    """Spells stages and loads as JSON. Only a sink that has stored another format before needs a subclass."""

    def pack_stages(self, stages: Mapping[TableId, Staged]) -> Json:
        """A writer's commit info, of its stage for each target."""
        return [{"target": asdict(target), "stage": asdict(stage)} for target, stage in stages.items()]

    def unpack_stage(self, info: Json, target: TableId) -> Staged | None:
        """The stage that a writer's commit info has for this target, if it has one."""
        return next((Staged(**one["stage"]) for one in info if TableId(**one["target"]) == target), None)

    def pack_loads(self, loads: Sequence[Load], marker: Marker) -> Json:
        """The sink's commit info, which the decision stores."""
        return {
            "format": FORMAT_VERSION,
            "lineage": marker.lineage,
            "loads": [asdict(load) for load in loads],
        }

    def unpack_loads(self, info: Json) -> tuple[list[Load], str]:
        """The loads of a commit info, and the lineage of its marker."""
        if info["format"] > FORMAT_VERSION:
            raise DataError("the pending commit is from a later release of seatunnel-dagster. Upgrade.")
        loads = []
        for stored in info["loads"]:
            stages = [Staged(**stage) for stage in stored["stages"]]
            ids = {name: TableId(**stored[name]) for name in ("target", "input_table") if stored[name]}
            loads.append(Load(**{**stored, **ids, "stages": stages}))
        return loads, info["lineage"]
