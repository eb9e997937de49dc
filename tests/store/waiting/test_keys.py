import numpy as np
import pyarrow as pa
from scipy import sparse

from tlstream.store.waiting.columns import feature_columns, features
from tlstream.store.waiting.keys import fingerprints, keys_of


def stirred(key):
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        key = (key ^ key >> shift) * factor % 2**64
    return key


def test_keys_are_the_documented_hash_of_the_id():
    def reference(text):
        key = 0xCBF29CE484222325
        for byte in text.encode():
            key = (key ^ byte) * 0x100000001B3 % 2**64
        return stirred(key)

    ids = ["skipped", "7", "007", "", "rosé.csv:12"]
    assert keys_of(pa.array(ids).slice(1)).tolist() == [reference(text) for text in ids[1:]]


def test_a_fingerprint_is_the_documented_hash_of_the_key_and_features():
    row, key = np.array([[1.5, -2.0, 0.0]]), 12345
    terms = (
        stirred((key + place * 0x9E3779B97F4A7C15) % 2**64 ^ bits)
        for place, bits in enumerate(row.view("u8")[0].tolist(), 1)
    )
    assert fingerprints(np.array([key], "u8"), row)[0] == stirred(sum(terms) % 2**64 ^ key)


def test_fingerprints_tell_every_change_but_not_the_sign_of_a_gap_or_of_zero():
    keys = np.ones(6, np.uint64)
    X = np.array([[np.nan, 0.0], [-np.nan, -0.0], [0.0, np.nan], [1.0, 2.0], [2.0, 1.0], [-1.0, -2.0]])
    for prints in (fingerprints(keys, X), fingerprints(keys, sparse.csr_matrix(X))):
        assert prints[0] == prints[1] and len(set(prints)) == 5


def test_sparse_rows_wait_as_they_are():
    X = sparse.random(20, 10**6, 1e-5, "csr", rng=np.random.default_rng(0))
    assert (features(pa.table(feature_columns(X)).slice(5, 10), 10**6) != X[5:15]).nnz == 0
