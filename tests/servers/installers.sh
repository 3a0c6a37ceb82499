# What the install scripts share.
SERVERS="$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)/.servers"
VENV="$(dirname "$SERVERS")/.venv"

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

can_use_apt() { command -v apt-get > /dev/null && { [ "$(id -u)" = 0 ] || sudo -n true 2> /dev/null; }; }

from_apt() (
    # The scripts run side by side, and apt does one thing at a time.
    mkdir -p "$SERVERS"
    exec 9> "$SERVERS/apt.lock"
    flock 9
    # Debian starts a service when it installs one, unless this file says no.
    policy=/usr/sbin/policy-rc.d
    if [ ! -e $policy ]; then
        trap 'as_root rm -f $policy' EXIT
        printf '#!/bin/sh\nexit 101\n' | as_root tee $policy > /dev/null
        as_root chmod +x $policy
    fi
    if [ -z "$(find "$SERVERS/apt.updated" -mmin -60 2> /dev/null)" ]; then
        as_root apt-get update -qq
        touch "$SERVERS/apt.updated"
    fi
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=300 "$@" > /dev/null
)

# from_pypi FOLDER REQUIREMENT...: a Python environment of the server's own.
from_pypi() {
    "$VENV/bin/uv" venv --quiet --clear --python "$VENV/bin/python" "$SERVERS/$1"
    "$VENV/bin/uv" pip install --quiet --python "$SERVERS/$1/bin/python" "${@:2}"
}

from_conda() {
    command -v micromamba > /dev/null || { echo "micromamba is needed to install $2" >&2; exit 1; }
    mkdir -p "$SERVERS"
    # Two runs of micromamba that unpack the same package into their shared cache make each other fail.
    flock "$SERVERS/conda.lock" \
        micromamba create --quiet --yes --prefix "$SERVERS/$1" --override-channels --channel conda-forge "${@:2}"
}

# from_maven FOLDER GROUP:ARTIFACT:VERSION...: those jars and all that they need, at the versions of any $MAVEN_BOM.
from_maven() (
    target="$SERVERS/$1"
    IFS=: read -r _ artifact version <<< "$2"
    command -v java > /dev/null || from_apt default-jre-headless
    [ -f "$target/$artifact-$version.jar" ] && exit 0
    command -v mvn > /dev/null || from_apt maven

    mkdir -p "$SERVERS"
    work="$(mktemp -d "$target.XXXXXX")"
    trap 'rm -rf "$work"' EXIT
    {
        echo "<project><modelVersion>4.0.0</modelVersion>"
        echo "<groupId>test</groupId><artifactId>$1</artifactId><version>1</version><dependencies>"
        for wanted in "${@:2}"; do
            IFS=: read -r group artifact version <<< "$wanted"
            echo "<dependency><groupId>$group</groupId><artifactId>$artifact</artifactId>"
            echo "<version>$version</version></dependency>"
        done
        echo "</dependencies>"
        if IFS=: read -r group artifact version <<< "${MAVEN_BOM:-}" && [ -n "$group" ]; then
            echo "<dependencyManagement><dependencies><dependency><groupId>$group</groupId>"
            echo "<artifactId>$artifact</artifactId><version>$version</version><type>pom</type>"
            echo "<scope>import</scope></dependency></dependencies></dependencyManagement>"
        fi
        echo "</project>"
    } > "$work/pom.xml"
    # Two runs of Maven that share a local repository can spoil each other's downloads.
    MAVEN_OPTS="${MAVEN_OPTS:-} -XX:TieredStopAtLevel=1" \
        mvn --quiet --batch-mode --file "$work/pom.xml" -Dmaven.repo.local="$work/repository" \
        org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies -DoutputDirectory="$work/jars"
    rm -rf "$target"
    mv "$work/jars" "$target"
)
