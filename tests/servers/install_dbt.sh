#!/usr/bin/env bash
# Installs dbt and dagster-dbt beside this package, in an environment of their own: they need an older sqlglot.
set -euo pipefail
source "$(dirname "$0")/installers.sh"
root="$(dirname "$SERVERS")"

# dbt 1.12 cannot be installed from wheels alone. The copy of pyproject.toml tells when ours must be installed again.
if ! cmp -s "$root/pyproject.toml" "$SERVERS/dbt/pyproject.toml"; then
    from_pypi dbt --only-binary :all: --compile-bytecode --editable "$root" \
        --constraint <(grep -E '^(dagster|duckdb|pyarrow|pydantic)' "$root/constraints.txt") \
        dagster-dbt==0.29.27 dbt-core==1.11.17 dbt-duckdb==1.12.0
    cp "$root/pyproject.toml" "$SERVERS/dbt"
fi
