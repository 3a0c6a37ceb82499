#!/usr/bin/env bash
# Installs the Redis server's program. The tests start their own.
set -euo pipefail
source "$(dirname "$0")/installers.sh"

if ! command -v redis-server > /dev/null && [ ! -x "$SERVERS/redis/bin/redis-server" ]; then
    if can_use_apt; then from_apt redis-server; else from_conda redis redis-server; fi
fi
