import contextlib
import socket
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.exceptions import HTTPException

from tlstream import InputError
from tlstream.serving import bodies
from tlstream.serving.bodies import Limits, arrow_table, json_records

LIMITS = Limits(rows=100, body_bytes=10_000)


def stream(table, chunk=None, **options):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, chunk)
    return sink.getvalue().to_pybytes()


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 200), st.integers(1, 120))
def test_the_row_limit_counts_exactly_however_a_stream_is_cut(rows, chunk):
    table = pa.table({"x": pa.array(range(rows), pa.int64()), "kind": pa.repeat("a", rows).dictionary_encode()})
    if rows <= LIMITS.rows:
        assert arrow_table(stream(table, chunk), LIMITS) == table
    else:
        with pytest.raises(HTTPException, match="413"):
            arrow_table(stream(table, chunk), LIMITS)


@pytest.mark.parametrize("code", [lambda column: column, pa.Array.dictionary_encode])
def test_a_compressed_stream_counts_at_its_unpacked_size(code):
    small, large = (pa.table({"x": code(pa.array(["a" * size]))}) for size in (5000, 50_000))
    assert arrow_table(stream(small, compression="zstd"), LIMITS) == small
    with pytest.raises(HTTPException, match="413"):
        arrow_table(stream(large, compression="zstd"), LIMITS)


@pytest.mark.parametrize("kind", ["dictionary", "view"])
def test_text_that_rows_share_counts_once_for_each(kind):
    def shared(rows):
        if kind == "dictionary":
            return stream(pa.table({"x": pa.DictionaryArray.from_arrays([0] * rows, ["a" * 1000])}))
        _, view, text = pa.array(["a" * 1000], pa.string_view()).buffers()
        views = pa.py_buffer(view.to_pybytes()[:16] * rows)
        return stream(pa.table({"x": pa.Array.from_buffers(pa.string_view(), rows, [None, views, text])}))

    assert len(arrow_table(shared(10), LIMITS)) == 10
    assert len(shared(11)) < LIMITS.body_bytes
    with pytest.raises(HTTPException, match="413"):
        arrow_table(shared(11), LIMITS)


def test_nulls_in_a_list_count_though_they_take_no_room():
    column = pa.StructArray.from_arrays([pa.ListArray.from_arrays([0, 20_000], pa.nulls(20_000))], ["inner"])
    with pytest.raises(HTTPException, match="413"):
        arrow_table(stream(pa.table({"x": column})), LIMITS)


def test_a_type_whose_size_cannot_be_told_is_refused_by_name():
    with pytest.raises(InputError, match="column 'x' has the type run_end_encoded"):
        arrow_table(stream(pa.table({"x": pa.RunEndEncodedArray.from_arrays([3], ["a"])})), LIMITS)


def test_a_column_given_twice_is_named():
    with pytest.raises(InputError, match="several columns named 'x'"):
        arrow_table(stream(pa.table([[1], [2]], ["x", "x"])), LIMITS)


def test_a_wide_model_takes_fewer_rows():
    assert len(json_records(b"[{}, {}]", LIMITS._replace(width=1000))) == 2
    with pytest.raises(HTTPException, match="takes 2 rows"):
        json_records(b"[{}, {}, {}]", LIMITS._replace(width=1000))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.data())
def test_a_damaged_stream_is_refused_or_read_as_a_valid_table(data):
    body = bytearray(stream(pa.table({"x": [1.0, None], "kind": pa.array(["a", "b"]).dictionary_encode()})))
    body[data.draw(st.integers(0, len(body) - 1))] = data.draw(st.integers(0, 255))
    with contextlib.suppress(InputError, HTTPException):
        table = arrow_table(bytes(body[: data.draw(st.sampled_from([None, 300, 50]))]), LIMITS)
        table.validate(full=True)
        assert len(table) <= LIMITS.rows


def test_stalled_uploads_share_a_budget_and_are_ended_by_a_deadline(serve, store, monkeypatch):
    monkeypatch.setattr(bodies, "BODY_SECONDS", 1.5)
    client, size = serve(store, body_bytes=1 << 18), (1 << 18) - 10
    assert client("/v2/health/ready").code == 200
    with contextlib.ExitStack() as sockets:
        uploads = [sockets.enter_context(socket.create_connection(("127.0.0.1", client.port), 30)) for _ in range(12)]
        for upload in uploads:
            upload.sendall(b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % (size + 1))
            upload.sendall(b" " * size)
        assert client("/predict", b"[]").code == 200
        codes = Counter(int(upload.recv(12)[9:]) for upload in uploads)
    assert codes.keys() == {408, 503} and codes[408] <= bodies.BODIES_AT_ONCE
    assert client("/predict", b"[" + b" " * size + b"]").code == 200
