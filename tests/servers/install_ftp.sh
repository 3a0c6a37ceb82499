#!/usr/bin/env bash
# Installs the FTP server pyftpdlib in an environment of its own, since it has no wheel.
set -euo pipefail
source "$(dirname "$0")/installers.sh"

if ! "$SERVERS/ftp/bin/python" -c 'import pyftpdlib, OpenSSL' 2> /dev/null; then
    from_pypi ftp 'pyftpdlib[ssl]==2.2.0'
fi
