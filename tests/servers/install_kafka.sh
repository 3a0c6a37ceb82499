#!/usr/bin/env bash
# Installs the Apache Kafka broker from Maven Central into .servers/kafka. Does nothing if it is there.
set -euo pipefail
VERSION=4.4.0
TARGET="$(cd "$(dirname "$0")/../.." && pwd)/.servers/kafka"

need() {
    command -v "$1" >/dev/null && return
    if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
        echo "The Kafka test broker needs $1. Install Java 17 or later, Maven and OpenSSL." >&2
        exit 1
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$2"
}

need java default-jre-headless
need openssl openssl
[ -f "$TARGET/kafka_2.13-$VERSION.jar" ] && exit 0
need mvn maven

mkdir -p "$(dirname "$TARGET")"
work="$(mktemp -d "$TARGET.XXXXXX")"
trap 'rm -rf "$work"' EXIT
cat >"$work/pom.xml" <<POM
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>test</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>$VERSION</version>
    </dependency>
  </dependencies>
</project>
POM
mvn --quiet --batch-mode --file "$work/pom.xml" \
    org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies -DoutputDirectory="$work/jars"
rm -rf "$TARGET"
mv "$work/jars" "$TARGET"
