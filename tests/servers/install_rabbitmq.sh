#!/usr/bin/env bash
# Installs the RabbitMQ broker under .servers/.
set -euo pipefail
source "$(dirname "$0")/installers.sh"

[ -x "$SERVERS/rabbitmq/bin/rabbitmq-server" ] || from_conda rabbitmq rabbitmq-server=4.2
