#!/usr/bin/env bash
# Installs PyFlink, which holds Flink itself, the way that a user would. Java comes with the Kafka broker.
set -euo pipefail
venv="$(dirname "$0")/../../.venv"

# Compiling every module of its dependencies would be a third of the time, and few are ever imported.
"$venv/flink/bin/python" -c "import pyflink" 2> /dev/null || PIP_COMPILE=0 "$venv/bin/seatunnel" install-flink
