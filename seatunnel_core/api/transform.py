"""The transform role."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace

from seatunnel_core.api.plugin import OptionsT, Plugin
from seatunnel_core.api.table import Batch, Event, SchemaChange, Table


class Transform(Plugin[OptionsT]):
    """Turns each batch into another. One instance serves every table and every subtask, on many threads."""

    @abstractmethod
    def get_output_table(self, table: Table) -> Table:
        """What `table` becomes. Raise ConfigError if the options do not fit its columns."""

    @abstractmethod
    def get_column_lineage(self, table: Table) -> Mapping[str, Sequence[str]]:
        """For each output column, the columns of `table` that feed it."""

    @abstractmethod
    def transform(self, batch: Batch) -> Batch:
        """The output rows, with the kinds of the rows that they came from. There may be none."""

    def transform_event(self, event: Event) -> Event:
        """The event as the steps downstream should see it."""
        table = self.get_output_table(event.table)
        if isinstance(event, SchemaChange):
            return SchemaChange(table, {old: new for old, new in event.renamed.items() if new in table.names})
        return replace(event, table=table)
