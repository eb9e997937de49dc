"""Commits on S3 rest on create-if-absent, so the server that the tests use must honour it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tlstream.store.backends import open_backend


def test_of_many_writers_that_create_one_object_exactly_one_wins(bucket, s3_server):
    def create(number):
        try:
            open_backend(f"s3://{bucket}/store").write("versions/1.json", b"%d" % number, replace=False)
        except FileExistsError:
            return None
        return b"%d" % number

    with ThreadPoolExecutor(8) as threads:
        [winner] = filter(None, threads.map(create, range(16)))
    assert s3_server.files().open_input_stream(f"{bucket}/store/versions/1.json").read() == winner


def test_a_missing_object_is_told_from_a_refused_key(bucket, monkeypatch):
    with pytest.raises(FileNotFoundError):
        open_backend(f"s3://{bucket}/store").read("pin.json")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    with pytest.raises(OSError, match="s3://") as caught:
        open_backend(f"s3://{bucket}/store").read("pin.json")
    assert not isinstance(caught.value, FileNotFoundError)
    assert "wrong-secret" not in str(caught.value)
