"""How to reach a Kafka cluster. Secrets are never options, so printing or storing options cannot leak one."""

import os
import re
import ssl
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote_plus

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from tlstream.errors import InputError
from tlstream.s3 import aws_session

PASSWORD = "TLSTREAM_KAFKA_PASSWORD"
KEY_PASSWORD = "TLSTREAM_KAFKA_KEY_PASSWORD"
REGISTRY_PASSWORD = "TLSTREAM_KAFKA_REGISTRY_PASSWORD"

Protocol = Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]


def _web_address(url: str) -> str:
    if not re.fullmatch(r"https?://[^@?#\s]+", url):
        raise ValueError("write http:// or https:// and the host, with no user, password or query")
    return url


def _pairs(given: tuple[str, ...]) -> tuple[str, ...]:
    if not all(re.fullmatch(r"[A-Za-z]+=[ -~]+", each) for each in given):
        raise ValueError("write each as KEY=VALUE")
    return given


Url = Annotated[str, AfterValidator(_web_address)]


class KafkaAccess(BaseModel):
    """How to sign in.

    >>> KafkaAccess(user="reader").protocol
    'SASL_SSL'
    """

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    security_protocol: Protocol | None = Field(
        default=None,
        description="By default SASL_SSL to sign in, SSL with only TLS files, and PLAINTEXT with neither.",
    )
    sasl_mechanism: Mechanism = Field(default="PLAIN", description="How the user signs in.")
    user: str | None = Field(default=None, description=f"The SASL user. The password comes from {PASSWORD} or a file.")
    password_file: str | None = Field(default=None, description="A file that holds the SASL password.")
    ca_file: str | None = Field(default=None, description="The authorities to trust, in PEM; by default the system's.")
    cert_file: str | None = Field(default=None, description="A client certificate in PEM, for mutual TLS.")
    key_file: str | None = Field(default=None, description=f"The certificate's key. {KEY_PASSWORD} unlocks it.")
    token_url: Url | None = Field(
        default=None,
        description="For OAUTHBEARER: where the user and password, as a client's id and secret, get tokens.",
    )
    scope: str | None = Field(default=None, description="The scope to ask for at the token URL.")
    sasl_extension: Annotated[tuple[str, ...], AfterValidator(_pairs)] = Field(
        default=(), description="A KEY=VALUE to send with a token, such as Confluent Cloud's logicalCluster."
    )

    @property
    def protocol(self) -> Protocol:
        """A password goes over TLS unless the user says otherwise."""
        signs_in = self.user or self.mechanism != "PLAIN"
        return self.security_protocol or (
            "SASL_SSL" if signs_in else "SSL" if self.ca_file or self.cert_file else "PLAINTEXT"
        )

    @property
    def mechanism(self) -> Mechanism:
        return "OAUTHBEARER" if self.token_url else self.sasl_mechanism

    def security(self) -> dict[str, Any]:
        """kafka-python's settings, secrets included. They are read for each connection, so they can be rotated."""
        settings: dict[str, Any] = {"security_protocol": self.protocol}
        if self.protocol.startswith("SASL"):
            settings |= {"sasl_mechanism": self.mechanism, **self._credentials()}
        if self.protocol.endswith("SSL"):
            settings["ssl_context"] = self._tls()
        return settings

    def _credentials(self) -> dict[str, Any]:
        if self.mechanism == "AWS_MSK_IAM":
            return _check_aws(self.protocol)
        if not self.user and (self.mechanism != "OAUTHBEARER" or self.token_url):
            raise InputError(f"{self.protocol} needs a user name. (--kafka-user)")
        if self.mechanism == "OAUTHBEARER":
            return {"sasl_oauth_token_provider": _tokens(self).renewed()}
        return {"sasl_plain_username": self.user, "sasl_plain_password": self._password()}

    def _password(self) -> str:
        what = f"password for the Kafka user {self.user!r}" if self.user else "token for Kafka"
        return _secret(what, PASSWORD, self.password_file, "--kafka-password-file")

    def _issue_token(self) -> tuple[str, float]:
        """Without an issuer, the password is the token, and is read afresh each time."""
        from tlstream.io.kafka.oauth import granted

        if not self.token_url:
            return self._password(), 0
        form = {"grant_type": "client_credentials"} | ({"scope": self.scope} if self.scope else {})
        login = f"{quote_plus(self.user or '')}:{quote_plus(self._password())}"
        answer = self._fetch(f"the issuer of tokens at {self.token_url}", self.token_url, login, form)
        return granted(self.token_url, self.user or "", *answer)

    def _fetch(self, what: str, url: str, login: str | None, form: dict[str, str] | None = None) -> tuple[int, Any]:
        from tlstream.io.kafka.web import fetch_json

        tls = self._tls() if url.startswith("https") else None
        if tls:
            # Brokers often have a private authority where the services beside them have a public one.
            tls.load_default_certs()
        return fetch_json(what, url, tls, login, form)

    def _tls(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise InputError(f"cannot load {self.ca_file} as PEM: {error.strerror}. (--kafka-ca-file)") from None
        if self.cert_file:
            try:
                # Without a password, even an empty one, OpenSSL would stop to ask at the terminal.
                context.load_cert_chain(self.cert_file, self.key_file, os.environ.get(KEY_PASSWORD, ""))
            except OSError as error:
                raise InputError(
                    f"cannot load the certificate {self.cert_file} and its key: {error.strerror}. "
                    f"Check --kafka-cert-file, --kafka-key-file and {KEY_PASSWORD}."
                ) from None
        return context


class KafkaOptions(KafkaAccess):
    """The settings that all of a job's topics share."""

    group: str | None = Field(
        default=None,
        description="The consumer group that holds the offsets read; by default one named after the store.",
    )
    on_deleted: Literal["stop", "skip"] = Field(
        default="stop",
        description="What to do when the broker has deleted unread messages, or lost some that were read.",
    )
    registry: Url | None = Field(default=None, description="The schema registry, for Avro and Protobuf messages.")
    registry_user: str | None = Field(
        default=None,
        description=f"The registry's user or API key. The password comes from {REGISTRY_PASSWORD} or a file.",
    )
    registry_password_file: str | None = Field(default=None, description="A file that holds the registry's password.")

    def ask_registry(self, path: str) -> tuple[int, Any]:
        assert self.registry
        login = None
        if user := self.registry_user:
            what, flag = f"password for the registry's user {user!r}", "--kafka-registry-password-file"
            login = f"{user}:{_secret(what, REGISTRY_PASSWORD, self.registry_password_file, flag)}"
        return self._fetch(f"the schema registry at {self.registry}", self.registry.rstrip("/") + path, login)


def _secret(what: str, variable: str, file: str | None, flag: str) -> str:
    if file:
        try:
            return Path(file).expanduser().read_text().rstrip("\r\n")
        except (OSError, UnicodeError) as error:
            # The path is left out, since a password given here by mistake would be printed with it.
            why = error.strerror if isinstance(error, OSError) else "It is not text"
            raise InputError(f"cannot read the Kafka password file: {why}. ({flag})") from None
    if not os.environ.get(variable):
        raise InputError(f"no {what}. Set {variable} or give {flag}, on every machine of the job.")
    return os.environ[variable]


@cache
def _tokens(access: KafkaAccess) -> Any:
    """One provider for all of a process's connections, because issuers limit or bill their tokens."""
    from tlstream.io.kafka.oauth import Tokens

    return Tokens(access._issue_token, dict(pair.split("=", 1) for pair in access.sasl_extension))


def _check_aws(protocol: Protocol) -> dict[str, Any]:
    """kafka-python finds AWS's credentials by itself, but on a thread where a failure would look like a timeout."""
    from botocore.exceptions import BotoCoreError

    if protocol != "SASL_SSL":
        raise InputError(f"AWS_MSK_IAM needs SASL_SSL, not {protocol}. (--kafka-security-protocol)")
    try:
        session = aws_session()
        region, credentials = session.get_config_variable("region"), session.get_credentials()
    except BotoCoreError as error:
        raise InputError(f"cannot sign in to Kafka with AWS_MSK_IAM: {error}") from None
    if not (region and credentials):
        raise InputError("AWS_MSK_IAM needs AWS credentials and a region. Set AWS_PROFILE, or the keys and AWS_REGION.")
    # It does not read AWS_REGION.
    os.environ["AWS_DEFAULT_REGION"] = region
    return {}
