"""The sink's commit infos, whose format is older than the kit's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from seatunnel_connectors.clickhouse.client import quoted
from seatunnel_core.api import Json, TableId
from seatunnel_core.kit.table_sink import InfoFormat, Load, Marker, Staged


class ClickhouseInfos(InfoFormat):
    """A load's details are its server's URL and its Publication. Version 1 has no counts and no marker."""

    def pack_stages(self, stages: Mapping[TableId, Staged]) -> Json:
        return {quoted(t.database or "", t.name): [s.name, s.types, s.details] for t, s in stages.items()}

    def unpack_stage(self, info: Json, target: TableId) -> Staged | None:
        stored = info.get(quoted(target.database or "", target.name))
        return Staged(*stored) if stored else None

    def pack_loads(self, loads: Sequence[Load], marker: Marker) -> Json:
        note = [marker.scope, marker.lineage, marker.token, marker.epoch] if marker.lineage else None
        return {"url": loads[0].details[0], "loads": [load.details[1] for load in loads], "marker": note}

    def unpack_loads(self, info: Json) -> tuple[list[Load], str]:
        loads = [
            Load(TableId(one["table"], one["database"]), details=[info["url"], one]) for one in info["loads"]
        ]
        return loads, info["marker"][1] if info.get("marker") else ""
