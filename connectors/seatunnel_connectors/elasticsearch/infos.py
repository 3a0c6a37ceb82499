"""The sink's commit infos, whose format is older than the kit's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from seatunnel_connectors.elasticsearch import indexes, markers
from seatunnel_core.api import Json, TableId
from seatunnel_core.kit.table_sink import InfoFormat, Load, Marker, Staged


class ElasticsearchInfos(InfoFormat):
    """A writer's info has a tally for each index that it wrote, and a load's details say how one is replaced.

    In version 1 a writer's info is only a list of the indexes, and a commit info only a list of the details.
    """

    def pack_stages(self, stages: Mapping[TableId, Staged]) -> Json:
        return {index: tally for stage in stages.values() for index, tally in stage.details.items()}

    def unpack_stage(self, info: Json, target: TableId) -> Staged | None:
        tallies = dict.fromkeys(info) if isinstance(info, list) else info
        own = {index: tally for index, tally in tallies.items() if indexes.is_written_for(index, target.name)}
        return Staged(target.name, {}, own) if own else None

    def pack_loads(self, loads: Sequence[Load], marker: Marker) -> Json:
        marked = sorted(load.target.name for load in loads) if marker.lineage else []
        return {
            "loads": [load.details for load in loads if load.details],
            "markers": dict.fromkeys(marked, markers.note_of(marker)),
        }

    def unpack_loads(self, info: Json) -> tuple[list[Load], str]:
        replaced, notes = (info, {}) if isinstance(info, list) else (info["loads"], info["markers"])
        details = dict.fromkeys(notes) | {one["index"]: one for one in replaced}
        lineage = next((note["lineage"] for note in notes.values()), "")
        return [Load(TableId(index), details=one) for index, one in details.items()], lineage
