"""Translates the 1.x and 2.1 dialects into 2.3, so that nothing else has to know of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from seatunnel_core.api import ConfigError
from seatunnel_core.api.errors import suggest
from seatunnel_core.config.block import Block
from seatunnel_core.config.description import PluginBlock, Role
from seatunnel_core.config.legacy import queries as legacy_sql

SECTIONS_1X: Mapping[Role, str] = {"source": "input", "transform": "filter", "sink": "output"}
_ONLY_IN_2_1 = ("socketstream", "fakesourcestream", "fakestream", "fake", "consolesink")
_OUTPUT_KEYS = ("plugin_output", "result_table_name")
_INPUT_KEYS = ("plugin_input", "source_table_name")


def is_legacy(env: Block, plugins: list[PluginBlock]) -> bool:
    """Whether a file with today's sections uses the plugins of 2.1."""
    if "job.mode" in env or any(
        {"plugin_input", "plugin_output"} & plugin.options.keys() for plugin in plugins
    ):
        return any(plugin.name.lower() in _ONLY_IN_2_1 for plugin in plugins)
    return any(
        plugin.name.lower() in _ONLY_IN_2_1
        or (plugin.name.lower() == "sql" and "sql" in plugin.options and "query" not in plugin.options)
        or (plugin.name.lower() == "split" and "fields" in plugin.options)
        or (plugin.name.lower() == "console" and bool({"limit", "serializer"} & plugin.options.keys()))
        or "field_name" in plugin.options
        for plugin in plugins
    )


def translate(
    env: Block, plugins: list[PluginBlock], *, version_1: bool, warnings: list[str]
) -> tuple[Block, list[PluginBlock]]:
    """The `env` and the plugins of an old job, as 2.3 would have them. It adds to `warnings`."""
    spark = version_1 or any(key.startswith("spark") for key in env)
    job = _Translation(spark, version_1, warnings)
    for plugin in plugins:
        job.add(plugin)
    env = env.without()
    if "job.mode" not in env and any(
        p.role == "source" and p.name.lower().endswith("stream") for p in plugins
    ):
        env.put("job.mode", "STREAMING", env.location)
    for old, new, scale in (
        ("spark.streaming.batchDuration", "checkpoint.interval", 1000),
        ("execution.checkpoint.interval", "checkpoint.interval", 1),
    ):
        if old in env and new not in env:
            value = str(env[old])
            env.put(new, int(value) * scale if value.isdigit() else value, env.locations[old])
    if not spark and "checkpoint.interval" not in env:
        env.put("checkpoint.interval", 1000, env.location)  # Flink passes each row on as it comes
    return env, job.plugins


class _Old:
    """An old plugin's options. Those that nothing takes are reported."""

    def __init__(self, plugin: PluginBlock) -> None:
        self.plugin = plugin
        self.left = plugin.options.without()
        self.known: list[str] = []

    def take(self, *keys: str, default: Any = None) -> Any:
        """Remove an option, under any of its keys, and return its value.

        With `...` as the default it is required.
        """
        self.known += keys
        values = [value for key in keys if (value := self.left.pop(key, None)) is not None]
        if not values and default is ...:
            raise self.error(f"the option {keys[0]!r} is required. Add it.")
        return values[0] if values else default

    def names(self, *keys: str, default: Any = None) -> list[str]:
        """Take an option that is a list of names, or names with commas."""
        value = self.take(*keys, default=default) or []
        return [str(name).strip() for name in (value if isinstance(value, list) else str(value).split(","))]

    def error(self, message: str, key: str = "") -> ConfigError:
        """An error about this plugin, at the line of `key`."""
        plugin = self.plugin
        return ConfigError(f"{plugin.role} {plugin.name}: {message}", location=plugin.options.locate([key]))


@dataclass
class _Translation:
    """The plugins translated so far, and the table names that they have registered."""

    spark: bool
    version_1: bool
    warnings: list[str]
    plugins: list[PluginBlock] = field(default_factory=list)
    tables: dict[str, str] = field(default_factory=dict)
    """Registered names, to the output that each stands for now."""
    latest: str | None = None
    functions: dict[str, Callable[[str], str]] = field(default_factory=dict)

    def add(self, plugin: PluginBlock) -> None:
        old, role = _Old(plugin), plugin.role
        is_1x_source = role == "source" and self.version_1
        name = old.take(*_OUTPUT_KEYS, "table_name") if is_1x_source else old.take(*_OUTPUT_KEYS)
        columns = old.names("field_name")
        output = self._input(old) if role != "source" else ""
        for new_role, new_name, options in self._steps(old, columns):
            output = self._emit(new_role, new_name, options, options.pop("plugin_input", output), old, name)
        for key in old.left:
            location = plugin.options.locate([key])
            self.warnings.append(
                f"{location}: {role} {plugin.name}: unknown option {key!r}.{suggest(key, old.known)}"
            )
        if name:
            self.tables[str(name)] = output
        if role == "transform" or self.latest is None:
            self.latest = output

    def _input(self, old: _Old) -> str:
        name = old.take(*_INPUT_KEYS)
        if name is not None and str(name) not in self.tables:
            raise old.error(f"no step has the output {name!r}.{suggest(str(name), self.tables, 'outputs')}")
        return self.tables[str(name)] if name is not None else self.latest or ""

    def _emit(
        self, role: Role, plugin: str, options: dict[str, Any], reads: str, old: _Old, name: object
    ) -> str:
        taken = {other.options.get("plugin_output") for other in self.plugins}
        output = str(name) if name and name not in taken else f"{old.plugin.name.lower()}_{len(self.plugins)}"
        wiring = {}
        if role != "source":
            wiring["plugin_input"] = reads
        if role != "sink":
            wiring["plugin_output"] = output
        block = Block(old.plugin.options.location)
        for key, value in (options | wiring).items():
            block.put(key, value, old.plugin.options.locate(["sql" if key == "query" else key]))
        self.plugins.append(PluginBlock(role, plugin, block))
        return output

    def _steps(self, old: _Old, columns: list[str]) -> Iterator[tuple[Role, str, dict[str, Any]]]:
        """The steps of 2.3 that do what one old plugin did."""
        role, name = old.plugin.role, old.plugin.name.lower()
        if role == "source" and name == "socketstream":
            yield (
                role,
                "Socket",
                {"host": old.take("host", default="localhost"), "port": old.take("port", default=9999)},
            )
            yield _sql(legacy_sql.renamed(["value"], columns or ["raw_message" if self.spark else "f0"]))
        elif role == "source" and (
            name in ("fakesourcestream", "fakestream") or (name == "fakesource" and columns)
        ):
            schema = {"fields": {"name": "string"}}
            pace = (
                {"row.num": 1, "repeat": True, "split.read-interval": 1000} if name.endswith("stream") else {}
            )
            yield role, "FakeSource", {"schema": schema, **pace}
            yield _sql("select name, epoch_ms(now()) as age from input")
            yield _sql(legacy_sql.renamed(["name", "age"], columns))
        elif role == "source" and name == "fake":
            rows = [{"fields": [f"Hello {who}"]} for who in ("garyelephant", "rickyhuo", "kid-xiong")]
            yield role, "FakeSource", {"schema": {"fields": {"raw_message": "string"}}, "rows": rows}
        elif role == "transform" and name == "split" and "fields" in old.left:
            yield from self._split(old)
        elif role == "transform" and name == "sql" and "sql" in old.left:
            yield from self._query(old, columns)
        elif role == "sink" and name in ("stdout", "consolesink", "console"):
            yield role, "Console", self._console(old)
        elif columns:
            raise old.error(
                "field_name is not supported on this plugin. Rename with a Sql transform.", "field_name"
            )
        else:
            options, old.left = dict(old.left), Block(old.left.location)
            yield role, old.plugin.name, options

    def _split(self, old: _Old) -> Iterator[tuple[Role, str, dict[str, Any]]]:
        fields = old.names("fields", default=...)
        if self.spark or {"source_field", "target_field", "delimiter"} & old.left.keys():
            separator = str(old.take("delimiter", "separator", default=" "))
            source, target = old.take("source_field", default="raw_message"), old.take("target_field")
            yield _sql(legacy_sql.split_columns(str(source), separator, fields, target))
        else:
            separator = str(old.take("separator", default=","))
            self.functions["split"] = lambda text: legacy_sql.split_row(text, separator, fields)

    def _query(self, old: _Old, columns: list[str]) -> Iterator[tuple[Role, str, dict[str, Any]]]:
        own_name = old.take("table_name")
        try:
            table, queries = legacy_sql.unnest(str(old.take("sql")), self.spark, self.functions, columns)
        except ValueError as error:
            raise old.error(str(error), "sql") from None
        reads = {"plugin_input": self.tables[table]} if table in self.tables and table != own_name else {}
        for query in queries:
            role, name, options = _sql(query)
            yield role, name, options | reads
            reads = {}

    def _console(self, old: _Old) -> dict[str, Any]:
        limit = old.take("limit", default=100 if self.spark else -1)
        serializer = str(old.take("serializer", "format", default="plain" if self.spark else "log")).lower()
        if not re.fullmatch("plain|json|schema|log", serializer):
            raise old.error("serializer must be plain, json or schema.", "serializer")
        if serializer == "schema":
            return {"log.print.data": False}
        return {"log.print.format": serializer.replace("plain", "table"), "log.print.limit": limit}


def _sql(query: str) -> tuple[Role, str, dict[str, Any]]:
    return "transform", "Sql", {"query": query, "engine": "DUCKDB"}
