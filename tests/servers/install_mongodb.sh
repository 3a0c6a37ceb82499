#!/usr/bin/env bash
# Installs the MongoDB server under .servers/.
set -euo pipefail
source "$(dirname "$0")/installers.sh"

[ -x "$SERVERS/mongodb/bin/mongod" ] || from_conda mongodb mongodb=8.3
