#!/usr/bin/env bash
# Builds the faster MySQL driver into .venv. It has no wheels, so `make setup` leaves it out.
set -euo pipefail
source "$(dirname "$0")/installers.sh"
cd "$(dirname "$SERVERS")"

if [ -x .venv/bin/python ] && ! .venv/bin/python -c 'import MySQLdb' 2> /dev/null; then
    { pkg-config --exists libmariadb && command -v gcc; } &> /dev/null || from_apt gcc libmariadb-dev pkg-config python3-dev
    .venv/bin/uv pip install --quiet --python .venv/bin/python --constraint constraints.txt mysqlclient
fi
