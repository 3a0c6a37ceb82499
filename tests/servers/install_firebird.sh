#!/usr/bin/env bash
# Installs Firebird's client library, and unpacks its server, so that there is no system service.
set -euo pipefail
source "$(dirname "$0")/installers.sh"

if [ ! -x "$SERVERS/firebird/usr/sbin/firebird" ]; then
    from_apt firebird3.0-server-core firebird3.0-utils
    work="$(mktemp -d)"
    trap 'rm -rf "$work"' EXIT
    (cd "$work" && apt-get download -qq firebird3.0-server 2> /dev/null)
    dpkg -x "$work"/*.deb "$SERVERS/firebird"
fi
