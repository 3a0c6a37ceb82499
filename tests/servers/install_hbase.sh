#!/usr/bin/env bash
# Installs Apache HBase and its REST gateway from Maven Central into .servers/hbase. Does nothing if it is there.
set -euo pipefail
source "$(dirname "$0")/installers.sh"
VERSION=2.6.1
TARGET="$SERVERS/hbase"

command -v java > /dev/null || from_apt default-jre-headless
[ -f "$TARGET/hbase-rest-$VERSION.jar" ] && exit 0
command -v mvn > /dev/null || from_apt maven

mkdir -p "$SERVERS"
work="$(mktemp -d "$TARGET.XXXXXX")"
trap 'rm -rf "$work"' EXIT
cat > "$work/pom.xml" <<POM
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>test</groupId><artifactId>hbase</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.hbase</groupId><artifactId>hbase-rest</artifactId><version>$VERSION</version>
    </dependency>
  </dependencies>
</project>
POM
mvn --quiet --batch-mode --file "$work/pom.xml" \
    org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies -DoutputDirectory="$work/jars"
rm "$work"/jars/servlet-api-2.5*.jar  # Hadoop 2 brings it, and it hides the one that the gateway needs
rm -rf "$TARGET"
mv "$work/jars" "$TARGET"
