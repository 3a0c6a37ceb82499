#!/usr/bin/env bash
# Installs Apache Hadoop's NameNode and DataNode under .servers/.
set -euo pipefail
source "$(dirname "$0")/installers.sh"

# The small cluster's own code calls JUnit.
from_maven hdfs org.apache.hadoop:hadoop-client-minicluster:3.5.0 org.junit.jupiter:junit-jupiter-api:5.13.3
