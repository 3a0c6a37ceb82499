"""What sources, transforms and sinks have in common."""

from __future__ import annotations

import enum
import os
from abc import ABC
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeAlias, TypeVar, get_args
from urllib.parse import urlsplit

from seatunnel_core.api.options import Options
from seatunnel_core.api.table_id import UNNAMED, TableId
from seatunnel_core.api.window import Window, above_partitions

Json: TypeAlias = Any
"""Plain data that is stored: dicts with text keys, lists, text, numbers, booleans, None. Never a secret."""

OptionsT = TypeVar("OptionsT", bound=Options)


class JobMode(enum.Enum):
    """`env.job.mode`: a run of one epoch, or a series of epochs."""

    BATCH = "BATCH"
    STREAMING = "STREAMING"


class Reach(enum.Enum):
    """How far a plugin's readers or writers may be from its enumerator or committers."""

    ANY_HOST = enum.auto()
    """They share only splits and commit infos, and the local paths that its datasets name."""
    SHARED_STORAGE = enum.auto()
    """They also share files in `job.storage`."""
    ONE_HOST = enum.auto()
    ONE_PROCESS = enum.auto()
    """They share memory, so the job runs on local threads whatever its engine."""


@dataclass(frozen=True)
class Dataset:
    """Something outside the job that it reads or writes: a table, a folder, a topic."""

    uri: str
    """Its identity, with no credentials. A URI that extends another by `/...` is a part of that dataset."""
    key: tuple[str, ...]
    """Its name for people, from which its asset key is made."""
    kinds: tuple[str, ...] = ()
    """The technologies, as Dagster's icons name them: `sqlite`, `parquet`."""
    relative: bool = False
    """Whether `key` starts at the job file's folder, so that the two can move together."""
    table_name: str | None = None
    """For a table of a database, its name there."""
    is_folder: bool = field(default=False, compare=False, kw_only=True)
    """Provisional. Whether a source of it reads whatever is put inside it, by any sink."""

    @property
    def local_path(self) -> Path | None:
        """Provisional. Its path, if it is a file or a folder that this host opens directly."""
        parts = urlsplit(self.uri)
        if parts.scheme != "file":
            return None
        from urllib.request import url2pathname  # slow to import

        return Path(url2pathname(parts.path))

    @classmethod
    def at_path(cls, job: JobContext, path: str, *kinds: str) -> Self:
        """The dataset at a local path, as the job file spells it. That of a partition is part of it."""
        spelled = above_partitions(path)
        key = spelled.parts[1:] if spelled.anchor else spelled.parts
        return cls(
            job.resolve(str(spelled)).as_uri(), key, kinds, relative=not spelled.anchor, is_folder=True
        )


@dataclass(frozen=True)
class JobContext:
    """What a plugin may know about its place in the job."""

    name: str
    mode: JobMode
    folder: Path
    """The folder of the job file."""
    storage: Path
    """A folder for this plugin alone, among the job's state. It may not exist yet."""
    parallelism: int = 1
    output_name: str | None = None
    window: Window | None = None
    """Set in a run of one partition. A source then reads that window afresh, and keeps no position."""
    full_refresh: bool = False
    """Whether this run replaces what the sinks hold. A source that can give all its rows must."""
    distributed: bool = False
    """Whether readers and writers may run in other processes, each with an instance of the plugin."""
    resume: bool | None = None
    """Provisional. `env.job.resume`, if the job sets it."""
    sets_rows_aside: bool = False
    """Provisional. Whether the job has `env.bad_rows`."""
    in_processes: bool = False
    """Provisional. Whether it is `distributed` only over processes that this one starts."""

    def fill(self, path: str) -> str:
        """Put the partition's values into a path.

        An option called `path` comes without, to name a dataset.
        """
        return self.window.fill(path) if self.window else path

    def resolve(self, path: str) -> Path:
        """A path from the job file, made absolute. Relative ones start at the job file's folder."""
        return Path(os.path.abspath(self.folder / os.path.expanduser(self.fill(path))))

    @property
    def default_table_id(self) -> TableId:
        """The id that SeaTunnel gives a table that has no name of its own."""
        return TableId.parse(self.output_name or UNNAMED)


@dataclass(frozen=True)
class RowFilter:
    """What decides which rows a plugin lets through."""

    text: str
    """Any text that changes when the filter does."""
    equalities: Mapping[str, str] = field(default_factory=dict)
    """By column, the value that every row must have. Two filters that disagree on one share no row."""


class Plugin(ABC, Generic[OptionsT]):
    """The base of every plugin. Subclass `Source[MyOptions]`, `Transform[MyOptions]` or `Sink[MyOptions]`.

    The constructor and `check_config` run whenever a job file is loaded, by Dagster too. They must open no
    connection and read no data.
    """

    options_class: ClassVar[type[Options]] = Options
    state_version: ClassVar[int] = 1
    """The format of what this plugin stores. State of a later format is refused, never misread."""

    path_options: ClassVar[Collection[str]] = ("path",)
    """Provisional. The options that name a dataset, and so come with `${partition_key}` unfilled."""
    template_options: ClassVar[Collection[str]] = ("replacement",)
    """Provisional. The options in which `${name}` is the plugin's own syntax, and not a missing variable."""

    left_out: frozenset[TableId] = frozenset()
    """Tables that this run goes without: they have failed, or were not asked for."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for base in cls.__dict__.get("__orig_bases__", ()):
            for argument in get_args(base):
                if isinstance(argument, type) and issubclass(argument, Options):
                    cls.options_class = argument

    def __init__(self, options: OptionsT, job: JobContext) -> None:
        self.options = options
        self.job = job

    def check_config(self) -> None:
        """Raise ConfigError if the options make no sense together."""

    def suits_any_parallelism(self) -> bool:
        """Provisional. Whether a transform or a sink does well with more subtasks than were asked for."""
        return False

    def get_reach(self) -> Reach:
        """How far apart its parts may run, by the options alone."""
        return Reach.ANY_HOST

    def get_caveat(self) -> str | None:
        """Provisional. If it has never run on the system that its options name, a sentence on what stood in.

        `seatunnel check` prints it.
        """
        return None

    def needs_window(self) -> bool:
        """Provisional. Whether its options refer to the run's partition in a syntax of its own."""
        return False

    def get_row_filter(self) -> RowFilter | None:
        """Provisional. How a source or a transform drops rows, by the options alone."""
        return None

    def prepare(self) -> None:
        """Connect, and learn what the options cannot tell, before data moves. Must not write.

        It is called in each process that takes part.
        """
