"""Loads and runs definitions, and reads what Dagster was told."""

import dagster as dg

from seatunnel_dagster import build_definitions


def graph(path, **options):
    definitions = build_definitions(path, **options)
    dg.Definitions.validate_loadable(definitions)
    nodes = definitions.resolve_asset_graph().asset_nodes
    return {n.key.to_user_string(): sorted(key.to_user_string() for key in n.parent_keys) for n in nodes}


def execute(project, name="job", **options):
    return (
        build_definitions(project.folder)
        .resolve_job_def(name)
        .execute_in_process(raise_on_error=False, **options)
    )


def metadata(result):
    events = [
        event.step_materialization_data.materialization for event in result.get_asset_materialization_events()
    ]
    return {event.asset_key.to_user_string(): event.metadata for event in events}


def files(path):
    return f'LocalFile {{ path = "{path}", file_format_type = parquet }}'


def checks(result):
    return {
        (e.asset_key.to_user_string(), e.check_name): e.passed for e in result.get_asset_check_evaluations()
    }


def counts(result):
    return {key: entry["rows_written"].value for key, entry in metadata(result).items()}


def keys(*names):
    return [dg.AssetKey.from_user_string(name) for name in names]


def failed_checks(result):
    return {name for name, passed in checks(result).items() if not passed}


def values(entries):
    return {name: entry.value for name, entry in entries.items()}
