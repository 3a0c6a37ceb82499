"""The Elasticsearch sink's options."""

from __future__ import annotations

import re
from typing import ClassVar

from pydantic import field_validator

from seatunnel_connectors.elasticsearch.client import ClusterOptions
from seatunnel_connectors.formats.dates import check_pattern
from seatunnel_core.api import DataSaveMode, SchemaSaveMode, option


class ElasticsearchSinkOptions(ClusterOptions):
    aliases: ClassVar = {
        **ClusterOptions.aliases,
        "max_retry_count": "retry",
        "es.mapping.id": "primary_keys",
        "es.batch.size.entries": "max_batch_size",
    }
    ignored: ClassVar = (*ClusterOptions.ignored, "multi_table_sink_replica")
    unsupported: ClassVar = {
        **ClusterOptions.unsupported,
        **dict.fromkeys(
            ("vectorization_fields", "es.mapping.routing", "es.mapping.exclude", "es.ingest.pipeline")
        ),
        "es.write.operation": "upsert",
    }

    index: str = option(
        min_length=1, doc="The index. It may hold `${table_name}`, `${now}` or a `${column}`."
    )
    index_time_format: str = option("yyyy.MM.dd", doc="How `${now}` is written, in UTC.")
    primary_keys: list[str] = option([], doc="The columns that make `_id`.")
    key_delimiter: str = option("_", min_length=1, doc="What is between them.")
    max_batch_size: int = option(5000, ge=1, doc="The most rows in one request. It also ends at about 5 MB.")
    schema_save_mode: SchemaSaveMode = option(
        SchemaSaveMode.CREATE_SCHEMA_WHEN_NOT_EXIST, doc="What to do about the index."
    )
    data_save_mode: DataSaveMode = option(
        DataSaveMode.APPEND_DATA, doc="What to do about its documents. There is no CUSTOM_PROCESSING."
    )

    @field_validator("index_time_format")
    @classmethod
    def _is_a_pattern(cls, pattern: str) -> str:
        return check_pattern(pattern, "", "yMdHms")

    @property
    def index_parts(self) -> list[str]:
        """Text and the names of placeholders, in turn."""
        return re.split(r"\$\{([^{}]+)\}", self.index)

    @property
    def recreates(self) -> bool:
        return self.schema_save_mode is SchemaSaveMode.RECREATE_SCHEMA

    @property
    def overwrites(self) -> bool:
        return self.recreates or self.data_save_mode is DataSaveMode.DROP_DATA
