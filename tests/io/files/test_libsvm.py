import io

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from tlstream.io.files.open import open_files
from tlstream.tables.schema import Roles, infer_schema


def test_a_file_gives_the_matrix_that_scikit_learn_reads(tmp_path):
    X = sparse.random(300, 40, 0.1, "csr", rng=0)
    path = str(tmp_path / "train")
    dump_svmlight_file(X, np.arange(300) % 3 - 1, path, zero_based=False, comment="made up", query_id=np.arange(300))
    table = open_files(path)[0].sample(400)
    encoded = infer_schema(Roles(), [table], []).encode(table)
    expected, y = load_svmlight_file(path)
    assert sparse.issparse(encoded.X) and (encoded.X[:, :40] != expected).nnz == 0 and encoded.X[:, 40:].nnz == 0
    assert encoded.y.tolist() == y.tolist()


def test_rows_may_lack_a_label_or_entries_and_bad_ones_are_named(contents):
    rows, rejects = contents("+1 1:2 7:3\n2:5\n-1\n1 3:x\n1 3\n1 -3:1\n1 1:2:3\n", "data.libsvm")
    assert [list(row.values()) for row in rows.values()] == [["+1", [1, 7], [2, 3]], [None, [2], [5]], ["-1", [], []]]
    assert rejects == [4, 5, 6, 7]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*" \t:#.-ex1", " 2:3", " 15:.5", " 170:-1e2"]), max_size=8).map("".join))
def test_a_fuzzed_line_is_read_as_scikit_learn_reads_it(contents, tail):
    rows, rejects = contents(f"1 1:1\n1 {tail}\n0 9:9\n", "data.libsvm")
    assert sorted([*rows, *rejects]) == [1, 2, 3] and rows[3] == {"label": "0", "indices": [9], "values": [9]}
    try:
        X, _ = load_svmlight_file(io.BytesIO(f"1 {tail}".encode()), zero_based=True)
    except (ValueError, OverflowError):
        return
    if np.isfinite(X.data).all():
        assert (rows[2]["indices"], rows[2]["values"]) == (X.indices.tolist(), X.data.tolist())
