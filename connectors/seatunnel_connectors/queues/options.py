"""The options that the queues share."""

from __future__ import annotations

from typing import Literal, TypeAlias

from seatunnel_connectors.formats.messages.base import MessageOptions, OrRegistered
from seatunnel_connectors.formats.messages.origins import OriginOptions
from seatunnel_core.api import SchemaOptions, option

_Format: TypeAlias = Literal[
    "json", "text", "avro", "protobuf", "debezium_json", "canal_json", "maxwell_json", "ogg_json"
]


class FormatOptions(MessageOptions):
    """The options that say what a message holds."""

    format: OrRegistered[_Format] = option("json", doc="What a message holds.")


class TableOptions(OriginOptions, FormatOptions):
    """The options of one table of a source."""

    table_schema: SchemaOptions | None = option(
        None, key="schema", doc="The columns. Without them each message is the text of one column, `content`."
    )
    format_error_handle_way: Literal["fail", "skip"] = option(
        "fail", doc="Whether a malformed message fails the job, or is skipped and counted."
    )

    @property
    def skips_errors(self) -> bool:
        """Whether a malformed message is passed over."""
        return self.format_error_handle_way == "skip"


def split_names(text: str | None) -> list[str]:
    """The names in a list with commas, each once."""
    return list(dict.fromkeys(name.strip() for name in (text or "").split(",") if name.strip()))
