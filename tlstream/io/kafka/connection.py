"""Open kafka-python's clients with safe settings, and say exactly why when that fails."""

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.net import KafkaConnectionManager, NetworkSelector
from kafka.net.compat import KafkaNetClient

from tlstream.errors import InputError, UnreachableError
from tlstream.io.kafka.options import PASSWORD, KafkaAccess

# Below this level kafka-python logs its settings and every byte that it sends, passwords included.
logging.getLogger("kafka").setLevel(logging.INFO)

PATIENCE_MS = 8000
"""How long a broker may be silent before it is reported. kafka-python would wait for half a minute."""
_SERVER = r"(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::\d{1,5})?"
_URI = re.compile(rf"kafka://({_SERVER}(?:,{_SERVER})*)/([\w.-]{{1,249}})/?", re.ASCII)


@dataclass(frozen=True)
class Connection:
    """Where a topic is and how to sign in. It holds no socket and no secret."""

    servers: str
    topic: str
    options: KafkaAccess

    @classmethod
    def parse(cls, uri: str, options: KafkaAccess) -> "Connection":
        if re.search("[@?]", uri):
            raise InputError(
                f"a Kafka address takes no user, password or query. Give --kafka-user and set {PASSWORD} instead."
            )
        found = _URI.fullmatch(uri)
        if not found or any(int(port) > 65535 for port in re.findall(r":(\d+)(?:,|$)", found[1])):
            raise InputError(f"{uri!r} is not a Kafka address. Write kafka://HOST:PORT/TOPIC.")
        return cls(found[1], found[2], options)

    def admin(self) -> KafkaAdminClient:
        return self._open(KafkaAdminClient, request_timeout_ms=PATIENCE_MS)

    def consumer(self, **settings: Any) -> KafkaConsumer:
        # The defaults would skip deleted offsets in silence and deliver aborted transactions.
        safe = {"auto_offset_reset": "none", "isolation_level": "read_committed", "enable_auto_commit": False}
        return self._open(KafkaConsumer, **safe, metrics_enabled=False, **settings)

    def producer(self, **settings: Any) -> KafkaProducer:
        return self._open(KafkaProducer, metrics_enabled=False, **settings)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn kafka-python's errors into ones for the user."""
        try:
            yield
        except errors.AuthorizationError as error:
            raise UnreachableError(
                f"Kafka at {self.servers} denies access to the topic {self.topic!r} ({type(error).__name__}). "
                "Ask for permission to describe it and to read or write it."
            ) from None
        except (errors.KafkaError, OSError) as error:
            raise UnreachableError(
                f"Kafka at {self.servers} does not serve the topic {self.topic!r} ({_words(error)}). "
                "Check that its brokers are up, and that their advertised addresses can be reached from here."
            ) from None

    def _open(self, kind: type, **settings: Any) -> Any:
        shared = {
            "bootstrap_servers": self.servers.split(","),
            "client_id": "tlstream",
            "reconnect_backoff_max_ms": 1000,
            **self.options.security(),
        }
        self._greet(shared)
        with self.explained(), ExitStack() as undo:

            def network(**config: Any) -> KafkaNetClient:
                # A client whose constructor fails would leave its thread and sockets behind.
                client = KafkaNetClient(**config)
                undo.callback(client.close)
                # kafka-python does not pass this setting on, and a deleted topic would come back empty.
                client.cluster.config["allow_auto_create_topics"] = False
                if kind is not KafkaAdminClient:
                    # Asked for later, the topic's leaders come only after a pause of 100 ms.
                    client.cluster.add_topic(self.topic)
                return client

            opened = kind(**shared, **settings, bootstrap_timeout_ms=PATIENCE_MS, kafka_client=network)
            undo.pop_all()
        return opened

    def _greet(self, settings: dict[str, Any]) -> None:
        """Shake hands once. The clients retry every failure alike, and report only that time ran out."""
        network = NetworkSelector()
        manager = KafkaConnectionManager(network, **settings, request_timeout_ms=PATIENCE_MS)

        async def shake_hands(node: str) -> None:
            link = manager.get_connection(node, PATIENCE_MS, refresh_metadata_on_err=False)
            try:
                await manager.wait_for(link.init_future, PATIENCE_MS)
            except errors.KafkaConnectionError as error:
                # A broker hangs up right after it refuses a password, and kafka-python may see only the hanging up.
                if link.sasl_enabled and link.broker_version_data and not _is_silence(error):
                    raise errors.SaslAuthenticationFailedError from None
                raise
            await manager.cluster.refresh_metadata(node)

        failures = []
        try:
            for broker in manager.cluster.bootstrap_brokers():
                try:
                    return network.run(shake_hands, broker.node_id)
                except (errors.KafkaError, OSError) as error:
                    failures.append(error)
        finally:
            manager.close()
            network.close()
        # A broker that answered knows more than one that is down.
        raise UnreachableError(self._diagnosis(min(failures, key=_is_silence)))

    def _diagnosis(self, error: Exception) -> str:
        where, options = f"Kafka at {self.servers}", self.options
        if isinstance(error, errors.SaslAuthenticationFailedError):
            if options.mechanism == "AWS_MSK_IAM":
                return f"{where} refused this AWS identity. Check the IAM port, the region, and kafka-cluster:Connect."
            if options.mechanism == "OAUTHBEARER":
                return f"{where} refused the OAuth token. Check its expiry, --kafka-scope and --kafka-sasl-extension."
            origin = "the password file" if options.password_file else PASSWORD
            return f"{where} refused the password of the user {options.user!r}. Check --kafka-user and {origin}."
        if isinstance(error, errors.UnsupportedSaslMechanismError):
            return f"{where} does not offer SASL {options.mechanism}. Choose another --kafka-sasl-mechanism."
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return (
                f"{where} has a certificate that is not trusted ({_words(error)}). Check the host and --kafka-ca-file."
            )
        if _is_silence(error):
            return f"no Kafka broker answers at {self.servers} ({_words(error)}). Check the address, and that it is up."
        return (
            f"{where} broke off a {options.protocol} connection ({_words(error)}). "
            "If it needs SASL or TLS, check --kafka-security-protocol, --kafka-user and --kafka-cert-file."
        )


def _is_silence(error: Exception) -> bool:
    return bool(re.search("refused|timed out|unreachable|no route|DNS", str(error), re.IGNORECASE))


def _words(error: Exception) -> str:
    return " ".join(" ".join(map(str, error.args)).split())[:200] or type(error).__name__
