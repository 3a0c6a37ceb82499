import json
import logging

import pytest
from confluent_kafka import admin

from seatunnel_core.runtime.coordinator.publish import lineage_of
from tests.connectors.kafka.jobs import NO_RETRY, RUN, numbers_in, sink, source
from tests.servers.kafka_broker import PASSWORD, USER

pytestmark = pytest.mark.server

TRUST = 'ssl.truststore.type = PEM, ssl.truststore.location = "FOLDER/cert.pem"'


def login(mechanism="PLAIN", password=PASSWORD, protocol="SASL_PLAINTEXT"):
    module = "plain.Plain" if mechanism == "PLAIN" else "scram.Scram"
    jaas = f'org.apache.kafka.common.security.{module}LoginModule required username="{USER}" password="{password}";'
    return (
        f"security.protocol = {protocol}, sasl.mechanism = {mechanism}, sasl.jaas.config = {json.dumps(jaas)}"
    )


@pytest.mark.parametrize(
    ("listener", "config"),
    [
        ("SASL", login()),
        ("BOTH", f"{login('SCRAM-SHA-256', protocol='SASL_SSL')}, {TRUST}"),
        ("TLS", f'security.protocol = SSL, {TRUST}, ssl.keystore.location = "FOLDER/both.pem"'),
        (
            "TLS",
            f'security.protocol = SSL, {TRUST}, ssl.keystore.location = "FOLDER/both.p12", ssl.keystore.password = store-secret',
        ),
    ],
    ids=["plain", "scram over tls", "pem", "pkcs12"],
)
def test_java_settings_connect_and_leave_no_secret(kafka, topic, project, rows, caplog, listener, config):
    caplog.set_level(logging.INFO, "seatunnel")
    options = f'kafka.config {{ debug = "security,conf", {config.replace("FOLDER", str(kafka.folder))} }}'
    project.run(
        "Numbers { rows = 2 }", sink(kafka.address(listener), topic, f"semantics = EXACTLY_ONCE, {options}")
    )
    assert numbers_in(kafka.read(topic)) == [0, 1]
    assert rows(source(kafka.address(listener), topic, f"incremental = true, {options}"), name="back") == [
        {"n": 0},
        {"n": 1},
    ]
    stored = b"".join(path.read_bytes() for path in (project / ".seatunnel").rglob("*") if path.is_file())
    assert "rdkafka#" in caplog.text
    for secret in (PASSWORD, "store-secret"):
        assert secret not in caplog.text and secret.encode() not in stored


@pytest.mark.parametrize(
    ("listener", "config", "said"),
    [
        ("SASL", login(password="wrong-marker"), "Invalid username or password"),
        ("BOTH", login(protocol="SASL_SSL"), "certificate verify failed"),
        ("SASL", "default.api.timeout.ms = 500", "`security.protocol`"),
        ("PLAIN", "sasl.pasword = wrong-marker", 'No such configuration property: "sasl.pasword"'),
    ],
    ids=["password", "untrusted", "no login", "typo"],
)
def test_a_refusal_is_one_line(kafka, project, listener, config, said):
    project.job(
        source(kafka.address(listener), "t", f"kafka.config {{ {config} }}"), "Console {}", env=NO_RETRY
    )
    done = project.cli(*RUN)
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and said in line and "wrong-marker" not in line


def test_missing_rights_are_found_before_the_decision(kafka, topic, project):
    def grant(right):
        literal, allow = admin.ResourcePatternType.LITERAL, admin.AclPermissionType.ALLOW
        binding = admin.AclBinding(
            admin.ResourceType.TOPIC, topic, literal, f"User:{USER}", "*", right, allow
        )
        kafka.admin.create_acls([binding])[binding].result(60)

    writing = sink(kafka.address("SASL"), topic, f"semantics = EXACTLY_ONCE, kafka.config {{ {login()} }}")
    grant(admin.AclOperation.READ)
    said = project.error("Numbers { rows = 1 }", writing)
    assert "lacks WRITE on the topic" in said and "is decided" not in said
    grant(admin.AclOperation.WRITE)
    project.run("Numbers { rows = 1 }", writing)
    assert numbers_in(kafka.read(topic)) == [0]


def test_a_sink_needs_rights_to_no_group_but_its_own(kafka, topic, project):
    writing = f"semantics = EXACTLY_ONCE, transaction_prefix = {topic}, kafka.config {{ {login()} }}"
    parts = "Numbers { rows = 1, incremental = true }", sink(kafka.address("SASL"), topic, writing)
    plan = project.plan(*parts)
    # Once a group has a rule, it is closed to everyone else.
    only_another = admin.AclBinding(
        admin.ResourceType.GROUP,
        f"{topic}-{lineage_of(plan, plan.sinks[0])}",
        admin.ResourcePatternType.LITERAL,
        "User:another",
        "*",
        admin.AclOperation.READ,
        admin.AclPermissionType.ALLOW,
    )
    kafka.admin.create_acls([only_another])[only_another].result(60)
    project.run(*parts)
    assert numbers_in(kafka.read(topic)) == [0] and kafka.group_offsets(only_another.name) == {}
