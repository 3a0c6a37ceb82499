"""An asset's checks: its health, the rules of Assert sinks, rejected rows and schema drift."""

from __future__ import annotations

from collections.abc import Iterator

import dagster as dg

from seatunnel_core.api import Rule
from seatunnel_core.service import StepTable, legal_name, source_tables
from seatunnel_dagster.assets.job import SeaTunnelAsset

HEALTH, REJECTED, DRIFT = "sync_is_healthy", "no_rejected_rows", "no_schema_drift"
RULES_PASSED = "rules_passed"
"""The metadata in which a materialization lists the rules that it has met."""
_BUILT_IN = {
    HEALTH: (
        "The last run succeeded, and a stream keeps up. If not, the result says why, since when, and what to "
        "do. A stream's sensor keeps it up to date, and nothing does while that is stopped.\n\n"
        "If the check's own run has failed, that run was killed. No row is lost: materialize the asset."
    ),
    REJECTED: "The last load set no bad row aside, and skipped none.",
    DRIFT: "The last load had the same columns and types as the one before.",
}


def find_guards(asset: SeaTunnelAsset) -> dict[str, list[tuple[StepTable, Rule]]]:
    """By check name, the rules about tables that share a source's table with this asset."""
    guards: dict[str, list[tuple[StepTable, Rule]]] = {}
    own = {(source, read.id) for sink, table in asset.feeds for source, read in source_tables(sink, table.id)}
    for sink in asset.job.plan.sinks:
        for table in sink.input_tables:
            if (rules := sink.plugin.get_rules(table)) and any(
                (source, read.id) in own for source, read in source_tables(sink, table.id)
            ):
                for rule in rules:
                    guards.setdefault(f"assert_{legal_name(rule.name)}", []).append(
                        ((sink.id, table.id), rule)
                    )
    return guards


def rule_texts(asset: SeaTunnelAsset) -> dict[str, str]:
    """What each of an asset's rules demands, by check name."""
    return {
        name: " ".join(dict.fromkeys(rule.description for _, rule in rules))
        for name, rules in asset.guards.items()
    }


def check_specs(asset: SeaTunnelAsset) -> Iterator[dg.AssetCheckSpec]:
    """An asset's checks: one for each rule that guards it, and the built-in ones."""
    for name, text in rule_texts(asset).items():
        description = f"{text} If not, nothing is committed."
        yield dg.AssetCheckSpec(name, asset=asset.key, description=description, blocking=True)
    for name, description in _BUILT_IN.items():
        yield dg.AssetCheckSpec(name, asset=asset.key, description=description)
