"""`seatunnel schema`, which prints the JSON Schema of job files for the installed plugins."""

from __future__ import annotations

import inspect
import json
from typing import Any

from seatunnel_core.api import ConfigError
from seatunnel_core.api.plugin import Plugin
from seatunnel_core.cli.terminal import say
from seatunnel_core.config.connections import CONNECTION_OPTION
from seatunnel_core.config.description import ROLES, Role
from seatunnel_core.plan.building.per_table import PerTableOptions
from seatunnel_core.plan.building.registry import installed, load_plugin
from seatunnel_core.plan.building.wiring import WiringOptions
from seatunnel_core.plan.options.env import EnvOptions
from seatunnel_core.plan.options.json_schema import Definitions, Schema, any_case, required


def schema_command() -> None:
    """Print the schema."""
    print(json.dumps(job_schema(), indent=1))


def job_schema() -> Schema:
    """The schema of a whole job. It is of draft 7, which editors know best."""
    definitions = Definitions()
    sections = {role: _section(role, definitions) for role in ROLES}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A SeaTunnel job",
        "type": "object",
        # Other keys are allowed, since a job may keep values there for its substitutions.
        "properties": {"env": definitions.refer(EnvOptions), **sections},
        "required": ["source", "sink"],
        "definitions": definitions.schemas,
    }


def _section(role: Role, definitions: Definitions) -> Schema:
    """A list of blocks that each have a `plugin_name`, or else the blocks by their plugins' names."""
    plugins = {}
    for point in installed(role).values():
        try:
            schema = _plugin(role, load_plugin(role, point.name)[1], definitions)
        except ConfigError as error:
            say(f"warning: the {role} {point.name} may have any options. {error.message}")
            schema = {"type": "object"}
        definitions.schemas[f"{role}.{point.name}"] = schema
        plugins[point.name] = {"$ref": f"#/definitions/{role}.{point.name}"}
    name = {"if": {"type": "string", "pattern": any_case(plugins)}, "else": {"enum": list(plugins)}}
    listed = {
        "type": "object",
        "required": ["plugin_name"],
        "properties": {"plugin_name": {**name, "examples": list(plugins)}},
        "allOf": [{"if": _is_named(own), "then": block} for own, block in plugins.items()],
    }
    return {
        "type": ["array", "object"],
        **({} if role == "transform" else {"minItems": 1, "minProperties": 1}),
        "items": listed,
        "propertyNames": name,
        "patternProperties": {any_case([own]): block for own, block in plugins.items()},
    }


def _is_named(name: str) -> Schema:
    return {"required": ["plugin_name"], "properties": {"plugin_name": {"pattern": any_case([name])}}}


def _plugin(role: Role, plugin_class: type[Plugin[Any]], definitions: Definitions) -> Schema:
    """The schema of one plugin's block."""
    own = plugin_class.options_class
    shared = (WiringOptions, PerTableOptions) if role == "transform" else (WiringOptions,)
    schema = definitions.block(own, *shared)
    schema["description"] = inspect.cleandoc(plugin_class.__doc__ or "").partition("\n")[0]
    schema["properties"]["plugin_name"] = {}
    elsewhere = [CONNECTION_OPTION]
    if role == "transform":
        entry = {**definitions.block(own), **required(own)}
        entry["properties"]["table_path"] = {"description": "The table that these options are for."}
        entry["required"] = [*entry.get("required", ()), "table_path"]
        schema["properties"]["table_transform"] |= {"items": entry, "else": entry}
        elsewhere.append("table_transform")
    if needed := required(own):
        # With one of these options, the required ones may be given elsewhere.
        schema |= {"if": {"anyOf": [{"required": [key]} for key in elsewhere]}, "else": needed}
    return schema
