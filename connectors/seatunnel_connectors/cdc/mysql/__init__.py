"""MySQL-CDC: changes from the binlog of MySQL or MariaDB."""
