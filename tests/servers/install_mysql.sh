#!/usr/bin/env bash
# Installs MySQL under .servers/, since Debian has only MariaDB.
set -euo pipefail
source "$(dirname "$0")/installers.sh"

[ -x "$SERVERS/mysql/bin/mysqld" ] || from_conda mysql mysql-server=9.6
