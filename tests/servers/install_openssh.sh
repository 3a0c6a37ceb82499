#!/usr/bin/env bash
# Installs OpenSSH's server and client. The tests start their own server.
set -euo pipefail
source "$(dirname "$0")/installers.sh"

if [ ! -x /usr/sbin/sshd ] && [ ! -x "$SERVERS/openssh/bin/sshd" ]; then
    if can_use_apt; then from_apt openssh-server; else from_conda openssh openssh; fi
fi
