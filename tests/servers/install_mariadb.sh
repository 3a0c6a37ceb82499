#!/usr/bin/env bash
# Installs MariaDB's programs. The core packages hold no system service.
set -euo pipefail
source "$(dirname "$0")/installers.sh"

if ! PATH="$PATH:/usr/sbin" command -v mariadbd > /dev/null || ! command -v mariadb > /dev/null; then
    from_apt mariadb-server-core mariadb-client-core
fi
