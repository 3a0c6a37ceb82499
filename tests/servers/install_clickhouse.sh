#!/usr/bin/env bash
# Installs chDB, ClickHouse's embedded engine, under .servers/. At 540 MB it is kept out of .venv.
set -euo pipefail
source "$(dirname "$0")/installers.sh"
TARGET="$SERVERS/chdb"

if ! compgen -G "$TARGET/lib/*/site-packages/chdb_core-*" > /dev/null; then
    from_pypi chdb --only-binary :all: chdb-core==26.11.1
fi
