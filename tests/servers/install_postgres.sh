#!/usr/bin/env bash
# Installs PostgreSQL's programs. The tests make their own cluster with them.
set -euo pipefail
source "$(dirname "$0")/installers.sh"

if ! compgen -G "/usr/lib/postgresql/*/bin/initdb" > /dev/null && [ ! -x "$SERVERS/postgres/bin/initdb" ]; then
    if can_use_apt; then from_apt postgresql; else from_conda postgres postgresql; fi
fi
