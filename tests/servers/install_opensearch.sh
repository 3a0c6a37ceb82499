#!/usr/bin/env bash
# Installs OpenSearch under .servers/. Neither Debian nor conda-forge has Elasticsearch itself.
set -euo pipefail
source "$(dirname "$0")/installers.sh"

[ -x "$SERVERS/opensearch/libexec/opensearch/bin/opensearch" ] || from_conda opensearch opensearch=3.5.0
