"""The results of an asset's checks of its data. Each check has its own, whatever became of the others."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from seatunnel_core.api import Rule, SeaTunnelError
from seatunnel_core.service import StepTable, Verdict
from seatunnel_dagster.assets.checks import DRIFT, HEALTH, REJECTED, RULES_PASSED, rule_texts
from seatunnel_dagster.assets.columns import columns_in
from seatunnel_dagster.assets.job import SeaTunnelAsset
from seatunnel_dagster.assets.markdown import as_code
from seatunnel_dagster.execution.health import Lag, Trouble, health_result, moment
from seatunnel_dagster.execution.history import check_history, latest_loads, unreported_run

_NOT_JUDGED = "The last load was not judged by this rule. Materialize the asset."
_MEND_THE_ROWS = "Correct the rows at their source, or change the rule."


def after_commit(
    asset: SeaTunnelAsset, now: Mapping[str, Any], before: Mapping[str, Any]
) -> Iterator[dg.AssetCheckResult]:
    """The results that follow from a materialization's metadata, and that of the one before."""
    passed, rejected = (getattr(v, "value", v) for v in (now.get(RULES_PASSED), now.get("rows_rejected")))
    for name, text in rule_texts(asset).items():
        is_met = text in (passed or ())
        metadata = {"rule": text, "failing_rows": 0} if is_met else {}
        yield _warning(asset, name, "" if is_met else _NOT_JUDGED, metadata)
    fault = f"{rejected:,} {'row was' if rejected == 1 else 'rows were'} rejected." if rejected else ""
    yield _warning(asset, REJECTED, fault, {"rows_rejected": rejected or 0})
    yield _warning(asset, DRIFT, _changes(dict(columns_in(before)), dict(columns_in(now))), {})


def after_failure(
    instance: dg.DagsterInstance, asset: SeaTunnelAsset, errors: Sequence[SeaTunnelError], advice: str
) -> Iterator[dg.AssetCheckResult]:
    """The results of the rules that a failed run has judged. Every other check keeps the one that it had.

    Dagster would show a check with no result as failed.
    """
    results = {name: _warning(asset, name, "", {}) for name in (REJECTED, DRIFT)}  # before any load
    results |= standing(instance, asset)
    results.pop(HEALTH, None)
    texts = rule_texts(asset)
    for name, rules in asset.guards.items():
        if verdicts := [verdict for error in errors for verdict in _verdicts(error, rules)]:
            results[name] = _judged(asset, name, texts[name], verdicts, advice)
    yield from results.values()


def standing(instance: dg.DagsterInstance, asset: SeaTunnelAsset) -> dict[str, dg.AssetCheckResult]:
    """By name, what each check last found: in the last load, or in a failed run since. It reads no data."""
    results = {}
    loads = latest_loads(instance, asset.key, 2)
    if loads:
        judged = after_commit(asset, loads[0].metadata, loads[-1].metadata)
        results = {str(result.check_name): result for result in judged}
    texts = rule_texts(asset)
    for name in (*texts, HEALTH):
        history = check_history(instance, asset.key, name)
        if (last := history.result) is None or (loads and history.judged_at < loads[0].timestamp):
            continue
        if name == HEALTH or getattr(last.metadata.get("rule"), "value", None) == texts[name]:
            results[name] = _repeated(last, history.judged_at)
    if (run := unreported_run(instance, asset.key)) and run.is_finished:
        trouble = Trouble.of_dead_run(run, is_stream=asset.job.plan.streaming)
        results[HEALTH] = health_result(asset.key, trouble, Lag())
    return results


def _repeated(last: dg.AssetCheckEvaluation, judged_at: float) -> dg.AssetCheckResult:
    description, metadata = last.description, dict(last.metadata)
    if "judged_at" not in metadata:
        note = f"This is the result of {moment(judged_at)}. Only a load judges it anew."
        description = "\n\n".join(filter(None, [description, note]))
        metadata["judged_at"] = dg.MetadataValue.timestamp(judged_at)
    return dg.AssetCheckResult(
        passed=last.passed,
        asset_key=last.asset_key,
        check_name=last.check_name,
        severity=last.severity,
        description=description,
        metadata=metadata,
    )


def _verdicts(error: SeaTunnelError, rules: Sequence[tuple[StepTable, Rule]]) -> list[Verdict]:
    """Those of an error's verdicts that are on these rules. A sink may only have named the broken one."""
    verdicts = list(error.verdicts)
    if error.rule and not verdicts:
        verdicts = [Verdict(error.step or "", str(error.table or ""), error.rule, str(error))]
    return [
        verdict
        for verdict in verdicts
        if any(
            (sink, rule.name) == (verdict.step, verdict.rule)
            and (verdict.table in (str(table), "") or table.is_pattern)
            for (sink, table), rule in rules
        )
    ]


def _judged(
    asset: SeaTunnelAsset, name: str, text: str, verdicts: Sequence[Verdict], advice: str
) -> dg.AssetCheckResult:
    broken = [verdict for verdict in verdicts if verdict.fault]
    metadata: dict[str, Any] = {"rule": text}
    if counts := [verdict.rows for verdict in verdicts if verdict.rows is not None]:
        metadata["failing_rows"] = sum(counts)
    lines = [verdict.fault for verdict in broken]
    if places := [place for verdict in broken for place in verdict.places]:
        metadata["first_failing_rows"] = "; ".join(places)
    faults = as_code("\n".join([*lines, *places]))
    return dg.AssetCheckResult(
        passed=not broken,
        asset_key=asset.key,
        check_name=name,
        description=f"{faults}\n\n{_MEND_THE_ROWS} {advice}" if broken else None,
        metadata=metadata,
    )


def _warning(
    asset: SeaTunnelAsset, name: str, fault: str, metadata: Mapping[str, Any]
) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        passed=not fault,
        asset_key=asset.key,
        check_name=name,
        severity=dg.AssetCheckSeverity.WARN,
        description=fault or None,
        metadata=metadata,
    )


def _changes(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    if not (before and now):
        return ""
    changes = [f"{name} is gone" for name in before if name not in now]
    changes += [f"{name} is new" for name in now if name not in before]
    changes += [f"{n} went from {before[n]} to {now[n]}" for n in now if n in before and before[n] != now[n]]
    return "; ".join(changes)
