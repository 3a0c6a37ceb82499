#!/usr/bin/env bash
# Installs the Apache RocketMQ name server and broker under .servers/.
set -euo pipefail
source "$(dirname "$0")/installers.sh"

from_maven rocketmq org.apache.rocketmq:rocketmq-{broker,namesrv}:5.5.0
