"""What connectors share beyond the API. It is provisional: see docs/kit.md.

Import from its modules, so that a job loads only those that it needs. The types here belong to
provisional parts of the API itself.
"""

from seatunnel_core.api.errors import Verdict
from seatunnel_core.api.places import Places
from seatunnel_core.api.sink import TableMode
from seatunnel_core.api.table import REMOVALS, ColumnChange, RawBatch

__all__ = ["REMOVALS", "ColumnChange", "Places", "RawBatch", "TableMode", "Verdict"]
