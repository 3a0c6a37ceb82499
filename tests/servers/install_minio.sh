#!/usr/bin/env bash
# Installs MinIO, an S3 server, under .servers/.
set -euo pipefail
source "$(dirname "$0")/installers.sh"

[ -x "$SERVERS/minio/bin/minio" ] || from_conda minio minio-server=2025.01
