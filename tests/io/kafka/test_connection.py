"""Signing in, and what the user is told when that fails."""

import logging
import os
import pickle
import socket
import threading
import traceback

import pytest

from tests.registry import unsigned_token
from tlstream.errors import InputError
from tlstream.io.kafka import connection
from tlstream.io.kafka.options import KEY_PASSWORD, PASSWORD
from tlstream.io.kafka.topic import KafkaOptions, open_topic


@pytest.fixture(scope="module")
def name(_started_broker):
    name = _started_broker.topic()
    _started_broker.send(name, [b'{"n": 1}'])
    return name


@pytest.fixture
def silent():
    """The address of a socket that is ours, and refuses connections until it is told to listen."""
    with socket.create_server(("127.0.0.1", 0)) as listening, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield {"hung": f"127.0.0.1:{listening.getsockname()[1]}", "down": f"127.0.0.1:{closed.getsockname()[1]}"}


def ways_in(broker):
    tls = {
        key: str(broker.folder / "tls" / file)
        for key, file in [("ca_file", "ca.pem"), ("cert_file", "client.pem"), ("key_file", "client.key")]
    }
    sasl = {"user": broker.user, "ca_file": tls["ca_file"]}
    return {
        "plain": ("sasl", {"user": broker.user, "security_protocol": "SASL_PLAINTEXT"}),
        "plain-tls": ("sasl_ssl", sasl),
        "scram-256": ("sasl_ssl", sasl | {"sasl_mechanism": "SCRAM-SHA-256"}),
        "scram-512": ("sasl_ssl", sasl | {"sasl_mechanism": "SCRAM-SHA-512"}),
        "mutual-tls": ("ssl", tls),
    }


@pytest.mark.parametrize("way", ["plain", "plain-tls", "scram-256", "scram-512", "mutual-tls"])
def test_each_way_in_works_and_keeps_its_secret(own_broker, name, way, opened, drain, monkeypatch, caplog):
    monkeypatch.setenv(PASSWORD, own_broker.password)
    monkeypatch.setenv(KEY_PASSWORD, own_broker.password)
    caplog.set_level(logging.DEBUG)
    listener, options = ways_in(own_broker)[way]
    topic = open_topic(f"kafka://{own_broker.listener(listener)}/{name}", KafkaOptions(**options))
    assert sum(len(block.table) for block in drain(opened(topic))) == 1
    assert own_broker.password not in f"{topic!r} {pickle.dumps(topic)} {topic.mark(None, {})} {caplog.text}"


def test_a_token_comes_from_an_issuer_or_from_a_file(own_broker, name, registry, tmp_path, monkeypatch):
    uri, trust = f"kafka://{own_broker.listener('sasl_ssl')}/{name}", {"ca_file": str(own_broker.folder / "tls/ca.pem")}
    issued = KafkaOptions(**trust, token_url=f"{registry.url}/token", user="client", sasl_extension=["pool=one"])
    registry.login = "client:the-secret"
    monkeypatch.setenv(PASSWORD, "wrong-secret")
    with pytest.raises(InputError, match="gives the client 'client' no token"):
        open_topic(uri, issued)
    monkeypatch.setenv(PASSWORD, "the-secret")
    assert len(open_topic(uri, issued).sample(5)) == 1
    assert len(registry.requests) == 2

    kept = KafkaOptions(**trust, sasl_mechanism="OAUTHBEARER", password_file=str(tmp_path / "token"))
    (tmp_path / "token").write_text(unsigned_token(seconds=-300))
    with pytest.raises(InputError, match="refused the OAuth token"):
        open_topic(uri, kept)
    (tmp_path / "token").write_text(unsigned_token())
    assert len(open_topic(uri, kept).sample(5)) == 1


def test_msk_iam_is_offered_to_the_broker_once_aws_has_credentials(own_broker, name, bucket, monkeypatch):
    uri = f"kafka://{own_broker.listener('sasl_ssl')}/{name}"
    options = KafkaOptions(sasl_mechanism="AWS_MSK_IAM", ca_file=str(own_broker.folder / "tls/ca.pem"))
    with pytest.raises(InputError, match=r"refused this AWS identity|does not offer SASL AWS_MSK_IAM"):
        open_topic(uri, options)
    monkeypatch.delenv("AWS_REGION")
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    with pytest.raises(InputError, match="needs AWS credentials and a region"):
        open_topic(uri, options)


def test_the_password_may_come_from_a_file(own_broker, name, tmp_path, monkeypatch):
    monkeypatch.setenv(PASSWORD, "stale")
    (tmp_path / "secret").write_text(own_broker.password + "\n")
    listener, options = ways_in(own_broker)["plain"]
    options = KafkaOptions(**options, password_file=str(tmp_path / "secret"))
    assert len(open_topic(f"kafka://{own_broker.listener(listener)}/{name}", options).sample(5)) == 1


@pytest.mark.parametrize(
    ("way", "change", "listener", "message"),
    [
        ("plain", {}, None, "refused the password of the user 'reader'"),
        ("scram-512", {}, None, "refused the password of the user 'reader'"),
        ("plain-tls", {"ca_file": None}, None, "certificate that is not trusted"),
        ("plain", {"user": None, "security_protocol": None}, None, "broke off a PLAINTEXT connection"),
        ("plain", {}, "sasl_ssl", "broke off a SASL_PLAINTEXT connection"),
        ("plain-tls", {}, "sasl", "broke off a SASL_SSL connection"),
        ("mutual-tls", {"cert_file": None}, None, "broke off a SSL connection"),
        ("mutual-tls", {}, None, "cannot load the certificate"),
        ("plain", {"password_file": "wrong-secret"}, None, "cannot read the Kafka password file"),
    ],
)
def test_each_mistake_has_its_own_message(own_broker, name, way, change, listener, message, monkeypatch):
    monkeypatch.setenv(PASSWORD, "wrong-secret")
    usual, options = ways_in(own_broker)[way]
    with pytest.raises(InputError, match=message) as caught:
        open_topic(f"kafka://{own_broker.listener(listener or usual)}/{name}", KafkaOptions(**options | change))
    assert "wrong-secret" not in "".join(traceback.format_exception(caught.value))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("state", ["down", "hung"])
def test_a_dead_broker_is_named_and_leaves_no_thread(silent, state, monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE_MS", 300)
    threads = set(threading.enumerate())
    with pytest.raises(InputError, match=f"no Kafka broker answers at {silent[state]}"):
        open_topic(f"kafka://{silent[state]}/rows", KafkaOptions())
    assert set(threading.enumerate()) <= threads


def test_one_live_broker_in_the_address_is_enough(own_broker, name, silent):
    assert len(open_topic(f"kafka://{silent['down']},{own_broker.address}/{name}", KafkaOptions()).sample(5)) == 1


def test_a_missing_topic_is_named_and_not_created(own_broker, name):
    with pytest.raises(InputError, match=f"has no topic '{name}x'. Did you mean '{name}'"):
        open_topic(own_broker.uri(name + "x"), KafkaOptions())
    with own_broker.admin() as admin:
        assert name + "x" not in admin.list_topics()


@pytest.mark.parametrize("rest", ["127.0.0.1:1", "/rows", "127.0.0.1:99999/rows", "127.0.0.1:1/a/b", "127.0.0.1:1/a b"])
def test_a_malformed_address_is_refused(rest):
    with pytest.raises(InputError, match="kafka://HOST:PORT/TOPIC"):
        connection.Connection.parse(f"kafka://{rest}", KafkaOptions())


@pytest.mark.parametrize("rest", ["me:hunter2@127.0.0.1:1/rows", "127.0.0.1:1/rows?password=hunter2"])
def test_a_password_in_the_address_is_refused_without_being_repeated(rest):
    with pytest.raises(InputError, match=PASSWORD) as caught:
        connection.Connection.parse(f"kafka://{rest}", KafkaOptions())
    assert "hunter2" not in str(caught.value)
