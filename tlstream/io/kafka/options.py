"""How to reach a Kafka cluster. Secrets are never options, so printing or storing options cannot leak one."""

import os
import ssl
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from tlstream.errors import InputError

PASSWORD = "TLSTREAM_KAFKA_PASSWORD"
KEY_PASSWORD = "TLSTREAM_KAFKA_KEY_PASSWORD"

Protocol = Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]


class KafkaAccess(BaseModel):
    """How to sign in.

    >>> KafkaAccess(user="reader").protocol
    'SASL_SSL'
    """

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    security_protocol: Protocol | None = Field(
        default=None,
        description="By default SASL_SSL with a user, SSL with only TLS files, and PLAINTEXT with neither.",
    )
    sasl_mechanism: Mechanism = Field(default="PLAIN", description="How the user signs in.")
    user: str | None = Field(default=None, description=f"The SASL user. The password comes from {PASSWORD} or a file.")
    password_file: str | None = Field(default=None, description="A file that holds the SASL password.")
    ca_file: str | None = Field(default=None, description="The authorities to trust, in PEM; by default the system's.")
    cert_file: str | None = Field(default=None, description="A client certificate in PEM, for mutual TLS.")
    key_file: str | None = Field(default=None, description=f"The certificate's key. {KEY_PASSWORD} unlocks it.")

    @property
    def protocol(self) -> Protocol:
        """A password goes over TLS unless the user says otherwise."""
        return self.security_protocol or (
            "SASL_SSL" if self.user else "SSL" if self.ca_file or self.cert_file else "PLAINTEXT"
        )

    def security(self) -> dict[str, Any]:
        """kafka-python's settings, secrets included. They are read for each connection, so they can be rotated."""
        settings: dict[str, Any] = {"security_protocol": self.protocol}
        if self.protocol.startswith("SASL"):
            if not self.user:
                raise InputError(f"{self.protocol} needs a user name. (--kafka-user)")
            settings |= {
                "sasl_mechanism": self.sasl_mechanism,
                "sasl_plain_username": self.user,
                "sasl_plain_password": self._password(),
            }
        if self.protocol.endswith("SSL"):
            settings["ssl_context"] = self._tls()
        return settings

    def _password(self) -> str:
        if self.password_file:
            try:
                return Path(self.password_file).expanduser().read_text().rstrip("\r\n")
            except (OSError, UnicodeError) as error:
                # The path is left out, since a password given here by mistake would be printed with it.
                why = error.strerror if isinstance(error, OSError) else "It is not text"
                raise InputError(f"cannot read the Kafka password file: {why}. (--kafka-password-file)") from None
        if not os.environ.get(PASSWORD):
            raise InputError(
                f"no password for the Kafka user {self.user!r}. Set {PASSWORD} or give --kafka-password-file, "
                "on every machine of the job."
            )
        return os.environ[PASSWORD]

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
        default=None, description="The consumer group that lag monitors watch; by default one named after the store."
    )
    on_deleted: Literal["stop", "skip"] = Field(
        default="stop", description="What to do when the broker has deleted messages that the job has not read."
    )
