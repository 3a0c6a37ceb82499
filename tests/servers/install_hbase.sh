#!/usr/bin/env bash
# Installs Apache HBase and its REST gateway under .servers/.
set -euo pipefail
source "$(dirname "$0")/installers.sh"

from_maven hbase org.apache.hbase:hbase-rest:2.6.1
rm -f "$SERVERS"/hbase/servlet-api-2.5*.jar  # Hadoop 2 brings it, and it hides the one that the gateway needs
