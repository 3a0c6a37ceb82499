# What the install scripts of the database servers share.
SERVERS="$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)/.servers"

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

can_use_apt() { command -v apt-get > /dev/null && { [ "$(id -u)" = 0 ] || sudo -n true 2> /dev/null; }; }

from_apt() (
    # Debian starts a service when it installs one, unless this file says no.
    policy=/usr/sbin/policy-rc.d
    if [ ! -e $policy ]; then
        trap 'as_root rm -f $policy' EXIT
        printf '#!/bin/sh\nexit 101\n' | as_root tee $policy > /dev/null
        as_root chmod +x $policy
    fi
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=300 "$@"
)

from_conda() {
    command -v micromamba > /dev/null || { echo "micromamba is needed to install $2" >&2; exit 1; }
    micromamba create --quiet --yes --prefix "$SERVERS/$1" --override-channels --channel conda-forge "${@:2}"
}
