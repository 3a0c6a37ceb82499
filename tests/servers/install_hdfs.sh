#!/usr/bin/env bash
# Installs Apache Hadoop's NameNode and DataNode from Maven Central into .servers/hdfs.
set -euo pipefail
source "$(dirname "$0")/installers.sh"
VERSION=3.5.0

command -v java > /dev/null || from_apt default-jre-headless
[ -f "$SERVERS/hdfs/hadoop-client-minicluster-$VERSION.jar" ] && exit 0
command -v mvn > /dev/null || from_apt maven

mkdir -p "$SERVERS"
work="$(mktemp -d "$SERVERS/hdfs.XXXXXX")"
trap 'rm -rf "$work"' EXIT
cat > "$work/pom.xml" <<POM
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>test</groupId><artifactId>hdfs</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.hadoop</groupId><artifactId>hadoop-client-minicluster</artifactId>
      <version>$VERSION</version>
    </dependency>
    <dependency> <!-- the small cluster's own code calls it -->
      <groupId>org.junit.jupiter</groupId><artifactId>junit-jupiter-api</artifactId><version>5.13.3</version>
    </dependency>
  </dependencies>
</project>
POM
mvn --quiet --batch-mode --file "$work/pom.xml" \
    org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies -DoutputDirectory="$work/jars"
rm -rf "$SERVERS/hdfs"
mv "$work/jars" "$SERVERS/hdfs"
