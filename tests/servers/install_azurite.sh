#!/usr/bin/env bash
# Installs Azurite, Microsoft's emulator of Azure Storage, under .servers/.
set -euo pipefail
source "$(dirname "$0")/installers.sh"

[ -e "$SERVERS/azurite/node_modules/.bin/azurite-blob" ] && exit 0
command -v npm > /dev/null || from_apt npm
npm install --prefix "$SERVERS/azurite" --loglevel=error --no-audit --no-fund --no-update-notifier \
    --omit=dev --ignore-scripts azurite@3.37.0 > /dev/null
