"""The one S3 client, for stores and inputs alike: AWS's standard settings, and retries that outlast an outage."""

import io
import logging
import os
import random
import time
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from tlstream.errors import InputError

log = logging.getLogger("tlstream")

PATIENCE_SECONDS = 30.0
FIRST_CONTACT_SECONDS = 2.0
"""A server that has never answered is more likely misspelt than down."""
LONGEST_PAUSE_SECONDS = 4.0
"""Pauses between retries double up to this, which is how late the end of an outage may be noticed."""
QUIET_SECONDS = 2.0
"""S3 fails now and then by design, so only a longer outage is logged."""

_PASSING = {"RequestTimeout", "ConditionalRequestConflict", "OperationAborted"}
_answered: set[str] = set()


class Entry(NamedTuple):
    key: str
    size: int
    modified_ns: int


class S3Bucket:
    """Requests to one bucket. Failures are OSErrors, and those that may pass are retried for `patience` seconds."""

    def __init__(self, uri: str, patience: float = PATIENCE_SECONDS) -> None:
        self.name, _, self.key = uri.removeprefix("s3://").partition("/")
        if "@" in self.name:
            raise InputError("an s3:// address takes no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        self.patience = patience
        self.waits_on: Callable[[], bool] = bool
        """Asked once `patience` has run out: whether to go on waiting."""

    def get(self, key: str, span: tuple[int, int] | None = None) -> bytes:
        part = {"Range": f"bytes={span[0]}-{span[1] - 1}"} if span else {}
        return bytes(self._send(key, lambda s3: s3.get_object(Bucket=self.name, Key=key, **part)["Body"].read()))

    def head(self, key: str) -> Entry:
        found = self._send(key, lambda s3: s3.head_object(Bucket=self.name, Key=key))
        return Entry(key, found["ContentLength"], int(found["LastModified"].timestamp()) * 10**9)

    def put(self, key: str, data: bytes) -> None:
        self._send(key, lambda s3: s3.put_object(Bucket=self.name, Key=key, Body=data))

    def create(self, key: str, data: bytes) -> None:
        """Write unless the key exists, in which case raise FileExistsError."""
        attempts = 0

        def attempt(s3: Any) -> None:
            nonlocal attempts
            attempts += 1
            s3.put_object(Bucket=self.name, Key=key, Body=data, IfNoneMatch="*")

        try:
            self._send(key, attempt)
        except FileExistsError:
            # An attempt that seemed to fail may have landed, and then the object in the way is our own.
            if attempts == 1 or self.get(key) != data:
                raise

    def delete(self, key: str) -> None:
        self._send(key, lambda s3: s3.delete_object(Bucket=self.name, Key=key))

    def keys(self, prefix: str, *, recursive: bool) -> Iterator[str]:
        """The keys that start with `prefix`. Unless `recursive`, a folder stands for all that it holds."""
        query = {"Bucket": self.name, "Prefix": prefix} | ({} if recursive else {"Delimiter": "/"})
        while True:
            page = self._send(prefix, lambda s3: s3.list_objects_v2(**query))
            yield from (folder["Prefix"] for folder in page.get("CommonPrefixes", ()))
            yield from (entry["Key"] for entry in page.get("Contents", ()))
            if not page.get("IsTruncated"):
                return
            query["ContinuationToken"] = page["NextContinuationToken"]

    def _send(self, key: str, request: Callable[[Any], Any]) -> Any:
        from botocore.exceptions import BotoCoreError, ClientError

        where, began, pause, logged = f"s3://{self.name}/{key}", time.monotonic(), 0.05, False
        while True:
            endpoint = ""
            try:
                client = _client(tuple(item for item in os.environ.items() if item[0].startswith("AWS_")))
                endpoint = client.meta.endpoint_url
                result = request(client)
            except (BotoCoreError, ClientError) as error:
                if isinstance(error, ClientError):
                    _answered.add(endpoint)
                failure, waited = _translated(error, where), time.monotonic() - began
                patience = self.patience if endpoint in _answered else min(self.patience, FIRST_CONTACT_SECONDS)
                if not isinstance(failure, ConnectionError) or (waited >= patience and not self.waits_on()):
                    raise failure from None
                if waited > QUIET_SECONDS and not logged:
                    log.warning("waiting: %s", failure)
                    logged = True
                time.sleep(pause * random.uniform(0.5, 1))
                pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
            else:
                _answered.add(endpoint)
                if logged:
                    log.warning("S3 is back; carrying on")
                return result


class S3File(io.RawIOBase):
    """An object as a file. Each read is one request, so one that fails is simply made again."""

    def __init__(self, bucket: S3Bucket, key: str) -> None:
        self._bucket, self._key, self._size, self._at = bucket, key, bucket.head(key).size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        stop = self._size if size < 0 else min(self._at + size, self._size)
        data = self._bucket.get(self._key, (self._at, stop)) if self._at < stop else b""
        self._at += len(data)
        return data


def aws_session() -> Any:
    """Credentials, region and endpoint from the standard chain: variables, profiles, SSO, web identity, roles."""
    from botocore.session import Session

    session = Session()
    # Every other AWS SDK reads this variable.
    if region := os.environ.get("AWS_REGION"):
        session.set_config_variable("region", region)
    return session


@lru_cache(1)
def _client(_settings: tuple[tuple[str, str], ...]) -> Any:
    """A client takes a tenth of a second to make, so it is kept for as long as the AWS_* variables stay the same."""
    from botocore.config import Config
    from botocore.exceptions import NoCredentialsError

    config = Config(
        retries={"total_max_attempts": 1},
        connect_timeout=5,
        read_timeout=20,
        # Many servers other than Amazon's do not know the newer checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    session = aws_session()
    # A client without credentials would be kept, and never look for them again.
    if session.get_credentials() is None:
        raise NoCredentialsError
    try:
        return session.create_client("s3", config=config)
    except ValueError as error:
        raise InputError(f"the settings for S3 are wrong: {error}. Check AWS_ENDPOINT_URL and AWS_REGION.") from None


def _translated(error: Exception, where: str) -> OSError:
    """ConnectionError stands for whatever may pass."""
    from botocore import exceptions

    if isinstance(error, exceptions.NoCredentialsError):
        return PermissionError(f"{where}: no AWS credentials; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and its secret")
    if not isinstance(error, exceptions.ClientError):
        broken = exceptions.ConnectionError | exceptions.HTTPClientError | exceptions.IncompleteReadError
        passing = isinstance(error, broken | exceptions.CredentialRetrievalError)
        return (ConnectionError if passing else OSError)(f"{where}: {str(error).splitlines()[0]}")
    status, about = error.response["ResponseMetadata"]["HTTPStatusCode"], error.response["Error"]
    text = f"{where}: the server answers {status} {about.get('Code', '')} ({about.get('Message', '')})"
    if (status >= 500 and status != 501) or status == 429 or about.get("Code") in _PASSING:
        return ConnectionError(text)
    if about.get("Code") == "NoSuchBucket":
        return OSError(text)
    return {403: PermissionError, 404: FileNotFoundError, 412: FileExistsError}.get(status, OSError)(text)
