"""MySQL-CDC, for MySQL and MariaDB."""

from __future__ import annotations

import re

from seatunnel_connectors.cdc.capture import Capture, Log
from seatunnel_connectors.cdc.database import Database
from seatunnel_connectors.cdc.mysql.binlog import open_log
from seatunnel_connectors.cdc.mysql.database import MySqlDatabase
from seatunnel_connectors.cdc.options import MySqlCdcOptions
from seatunnel_connectors.cdc.source import CdcSource
from seatunnel_core.api import ConfigError


class MySqlCdcSource(CdcSource[MySqlCdcOptions]):
    """Copies MySQL or MariaDB tables, and then follows their changes through the binlog."""

    def create_database(self) -> Database:
        return MySqlDatabase(self.options, self.job)

    def open_log(self, capture: Capture) -> Log:
        assert isinstance(self.database, MySqlDatabase)
        return open_log(self.database, capture)

    def peek_log(self, capture: Capture, end: int) -> Log:
        # The server would drop a running job that has the same id.
        self.database.options = self.options.model_copy(update={"server_id": None})
        return self.open_log(capture)

    def check_config(self) -> None:
        super().check_config()
        options = self.options
        if options.startup == "timestamp" and options.startup_time is None:
            raise ConfigError(
                "`timestamp` needs startup.timestamp, in milliseconds since 1970.", option="startup.mode"
            )
        for side, mode, file in (
            ("startup", options.startup, options.startup_file),
            ("stop", options.stop, options.stop_file),
        ):
            if mode == "specific" and not re.search(r"\.\d+$", file or ""):
                raise ConfigError(
                    f"`specific` needs {side}.specific-offset.file, such as binlog.000007.",
                    option=f"{side}.mode",
                )
