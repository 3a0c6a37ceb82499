"""Lets users decide how datasets appear as assets."""

from __future__ import annotations

from dataclasses import dataclass

import dagster as dg


@dataclass(frozen=True)
class SeaTunnelDataset:
    """Something that a job reads or writes: a table, a folder, a topic."""

    uri: str | None
    """None for the one asset of a job that writes no dataset."""
    job_name: str | None
    """The job that writes it. None if it is only read."""
    default_spec: dg.AssetSpec


class SeaTunnelTranslator:
    """Decides how datasets appear as assets. Subclass it, and pass an instance as `translator`."""

    def get_asset_spec(self, dataset: SeaTunnelDataset) -> dg.AssetSpec:
        """Override this, and change what `super()` gives. Dependencies, lineage and checks follow a new key.

        An input that is given another key is taken to be your own asset, and no external one is made for it.
        """
        return dataset.default_spec
