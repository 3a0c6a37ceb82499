#!/usr/bin/env bash
# Installs the Apache Kafka broker under .servers/.
set -euo pipefail
source "$(dirname "$0")/installers.sh"

command -v openssl > /dev/null || from_apt openssl
from_maven kafka org.apache.kafka:kafka_2.13:4.4.0
