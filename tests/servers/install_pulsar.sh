#!/usr/bin/env bash
# Installs the Apache Pulsar broker under .servers/.
set -euo pipefail
source "$(dirname "$0")/installers.sh"

# Without the versions of its own build, it dies on jars that do not match.
MAVEN_BOM=org.apache.pulsar:pulsar:4.2.4 from_maven pulsar org.apache.pulsar:pulsar-broker:4.2.4
