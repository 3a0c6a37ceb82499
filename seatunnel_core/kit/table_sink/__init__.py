"""The table sink: what every sink of tables does alike, written once. See docs/writing-connectors.md.

An author writes a `TableSink`, which answers from the options alone, and a `Destination`, which talks to the
system. The kit then supplies the save modes, shared targets, type checks, the fence, the sweep of old staging
and the check of continuity.
"""

from seatunnel_core.kit.continuity import Marker
from seatunnel_core.kit.save_modes import SaveModes
from seatunnel_core.kit.table_sink.changes import Changes, last_row_of_each_key
from seatunnel_core.kit.table_sink.destination import Destination
from seatunnel_core.kit.table_sink.loads import InfoFormat, Load, Staged
from seatunnel_core.kit.table_sink.sink import TableSink, TableSinkOptions
from seatunnel_core.kit.table_sink.stages import Stage
from seatunnel_core.kit.table_sink.targets import Target
from seatunnel_core.kit.table_sink.types import TypeMap, convert_exactly

__all__ = [
    "Changes",
    "Destination",
    "InfoFormat",
    "Load",
    "Marker",
    "SaveModes",
    "Stage",
    "Staged",
    "TableSink",
    "TableSinkOptions",
    "Target",
    "TypeMap",
    "convert_exactly",
    "last_row_of_each_key",
]
