#!/usr/bin/env bash
# Installs the browser that the test of the Dagster UI drives.
set -euo pipefail
source "$(dirname "$0")/installers.sh"

command -v chromium > /dev/null || from_apt chromium
