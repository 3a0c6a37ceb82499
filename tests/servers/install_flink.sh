#!/usr/bin/env bash
# Installs PyFlink, which holds Flink itself, the way that a user would. Java comes with the Kafka broker.
set -euo pipefail
venv="$(dirname "$0")/../../.venv"

"$venv/flink/bin/python" -c "import pyflink" 2> /dev/null || "$venv/bin/seatunnel" install-flink
