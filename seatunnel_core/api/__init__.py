"""The connector API: all that the author of a source, a transform or a sink imports.

Only the names in `__all__` are public. See docs/public-api.md.
"""

from seatunnel_core.api.bad_rows import BadRow, sift
from seatunnel_core.api.errors import (
    BadValueError,
    ConfigError,
    DataError,
    SeaTunnelError,
    TransientError,
    about_table,
)
from seatunnel_core.api.functions import sql_function
from seatunnel_core.api.options import Options, option
from seatunnel_core.api.plugin import Dataset, JobContext, JobMode, Json, Reach
from seatunnel_core.api.schema import SchemaOptions
from seatunnel_core.api.simple_source import SimpleSource, SplitRows
from seatunnel_core.api.sink import (
    Capabilities,
    DataSaveMode,
    Guarantee,
    Rule,
    SchemaSaveMode,
    SimpleSink,
    Sink,
    SinkAggregatedCommitter,
    SinkCommitter,
    SinkWriter,
    Transaction,
    WriterContext,
)
from seatunnel_core.api.source import (
    Boundedness,
    Collector,
    EnumeratorContext,
    ReaderContext,
    Receiver,
    Source,
    SourceReader,
    SourceSplit,
    SourceSplitEnumerator,
)
from seatunnel_core.api.table import Batch, Column, Event, Key, RowKind, SchemaChange, Table, Truncate
from seatunnel_core.api.table_id import TableId
from seatunnel_core.api.transform import Lineage, SimpleTransform, Transform
from seatunnel_core.api.values.convert import convert, from_json_values
from seatunnel_core.api.values.types import parse_type, type_name
from seatunnel_core.api.window import Window

__all__ = [
    "BadRow",
    "BadValueError",
    "Batch",
    "Boundedness",
    "Capabilities",
    "Collector",
    "Column",
    "ConfigError",
    "DataError",
    "DataSaveMode",
    "Dataset",
    "EnumeratorContext",
    "Event",
    "Guarantee",
    "JobContext",
    "JobMode",
    "Json",
    "Key",
    "Lineage",
    "Options",
    "Reach",
    "ReaderContext",
    "Receiver",
    "RowKind",
    "Rule",
    "SchemaChange",
    "SchemaOptions",
    "SchemaSaveMode",
    "SeaTunnelError",
    "SimpleSink",
    "SimpleSource",
    "SimpleTransform",
    "Sink",
    "SinkAggregatedCommitter",
    "SinkCommitter",
    "SinkWriter",
    "Source",
    "SourceReader",
    "SourceSplit",
    "SourceSplitEnumerator",
    "SplitRows",
    "Table",
    "TableId",
    "Transaction",
    "Transform",
    "TransientError",
    "Truncate",
    "Window",
    "WriterContext",
    "about_table",
    "convert",
    "from_json_values",
    "option",
    "parse_type",
    "sift",
    "sql_function",
    "type_name",
]
