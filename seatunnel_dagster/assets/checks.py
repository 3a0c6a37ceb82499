"""Asset checks: the rules of Assert sinks, rejected rows and schema drift."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from seatunnel_core.api import Rule, SeaTunnelError
from seatunnel_core.service import StepTable, legal_name, source_tables
from seatunnel_dagster.assets.columns import columns_in
from seatunnel_dagster.assets.job import SeaTunnelAsset

RULES_PASSED = "rules_passed"
_NOT_JUDGED = "The last load was not judged by this rule. Materialize the asset."
REJECTED, DRIFT = "no_rejected_rows", "no_schema_drift"
_BUILT_IN = {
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


def after_commit(
    asset: SeaTunnelAsset, now: Mapping[str, Any], before: Mapping[str, Any]
) -> Iterator[dg.AssetCheckResult]:
    """The results of an asset's checks, from a materialization's metadata and that of the one before."""
    passed, rejected = (getattr(v, "value", v) for v in (now.get(RULES_PASSED), now.get("rows_rejected")))
    faults = {
        **{name: "" if text in (passed or ()) else _NOT_JUDGED for name, text in rule_texts(asset).items()},
        REJECTED: f"{rejected:,} {'row was' if rejected == 1 else 'rows were'} rejected." if rejected else "",
        DRIFT: _changes(dict(columns_in(before)), dict(columns_in(now))),
    }
    for name, fault in faults.items():
        yield dg.AssetCheckResult(
            passed=not fault,
            asset_key=asset.key,
            check_name=name,
            severity=dg.AssetCheckSeverity.WARN,
            description=fault or None,
        )


def after_failure(assets: Sequence[SeaTunnelAsset], error: SeaTunnelError) -> Iterator[dg.AssetCheckResult]:
    """The failed result of the check whose rule is broken, if that is the fault. Others were not judged."""
    for asset in assets:
        for name, rules in asset.guards.items():
            if any(
                (sink, rule.name) == (error.step, error.rule)
                and (error.table in (table, None) or table.is_pattern)
                for (sink, table), rule in rules
            ):
                yield dg.AssetCheckResult(
                    passed=False, asset_key=asset.key, check_name=name, description=str(error)
                )


def latest_metadata(instance: dg.DagsterInstance, key: dg.AssetKey, count: int) -> list[Mapping[str, Any]]:
    """The metadata of the asset's last materializations, newest first."""
    records = instance.fetch_materializations(key, limit=count).records
    return [record.asset_materialization.metadata for record in records if record.asset_materialization]


def _changes(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    if not (before and now):
        return ""
    changes = [f"{name} is gone" for name in before if name not in now]
    changes += [f"{name} is new" for name in now if name not in before]
    changes += [f"{n} went from {before[n]} to {now[n]}" for n in now if n in before and before[n] != now[n]]
    return "; ".join(changes)
