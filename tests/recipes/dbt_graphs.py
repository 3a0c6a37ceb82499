"""Run by test_dbt.py in dbt's environment: loads its project in several ways, and writes down each graph."""

import json
from pathlib import Path

import dagster as dg
from dagster_dbt import DagsterDbtTranslator, DagsterDbtTranslatorSettings, dbt_assets
from mine.definitions import defs as components

from seatunnel_dagster import SeaTunnelJobComponent, SeaTunnelTranslator, build_definitions, link_dbt


class Prefixed(SeaTunnelTranslator):
    def get_asset_spec(self, dataset):
        spec = super().get_asset_spec(dataset)
        return spec.replace_attributes(key=spec.key.with_prefix("ours")) if dataset.job_name else spec


def graph(definitions):
    dg.Definitions.validate_loadable(definitions)
    nodes = definitions.resolve_asset_graph().asset_nodes
    return {n.key.to_user_string(): sorted(key.to_user_string() for key in n.parent_keys) for n in nodes}


def beside_dbt(jobs):
    translator = DagsterDbtTranslator(DagsterDbtTranslatorSettings(enable_source_tests_as_checks=True))

    @dbt_assets(manifest="analytics/target/manifest.json", dagster_dbt_translator=translator)
    def models(): ...

    return link_dbt(dg.Definitions.merge(jobs, dg.Definitions(assets=[models])))


discovering = SeaTunnelJobComponent(path="jobs", strict=True)
discovering.write_state_to_path(Path("state"))
graphs = {
    "components": graph(components()),
    "discovered": graph(beside_dbt(discovering.build_defs_from_state(None, Path("state")))),
    "translated": graph(beside_dbt(build_definitions("more_jobs", translator=Prefixed(), strict=True))),
}
Path("graphs.json").write_text(json.dumps(graphs))
