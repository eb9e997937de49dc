import tempfile

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tlstream.runtime.committing.batching import Batcher
from tlstream.runtime.committing.join import Join
from tlstream.runtime.committing.ledger import Ledger
from tlstream.runtime.workers.keys import keys_of
from tlstream.runtime.workers.reports import Arrival
from tlstream.store.offers import Offers
from tlstream.store.store import Store
from tlstream.store.waiting import feature_columns, features, label_table, stamp_columns
from tlstream.store.writer import Writer

NO_LABELS = np.empty(0, str)


def keys(numbers):
    return keys_of(pa.array(map(str, numbers), pa.string()))


def rows(numbers):
    X = np.column_stack([numbers, numbers]).astype(float)
    return pa.table({"key": keys(numbers), "labelled": np.zeros(len(numbers), bool), **feature_columns(X)})


def late(pairs, split="file", sent=None):
    y = np.array([label for _, label in pairs])
    return Arrival(None, NO_LABELS, label_table(keys(n for n, _ in pairs), y, split, sent))


numbers = st.integers(0, 15)
events = (
    st.tuples(st.just("rows"), st.lists(numbers, min_size=1, max_size=5))
    | st.tuples(st.just("labels"), st.lists(st.tuples(numbers, st.sampled_from(["a", "bb"])), min_size=1, max_size=5))
    | st.just(("restart", None))
)


@settings(max_examples=60)
@given(st.lists(events, max_size=12))
def test_each_row_ends_with_its_last_label_in_any_order_and_across_restarts(history):
    with tempfile.TemporaryDirectory() as folder:
        store, ledger = Store(folder), Ledger()
        join, seen, said, learned = Join(store, ledger, {}, 2, 2**20), set(), {}, {}
        for kind, items in history:
            if kind == "restart":
                writer = Writer(store)
                join = Join(
                    store, ledger, {"rows": join.rows.write(writer), "labels": join.labels.write(writer)}, 2, 2**20
                )
                continue
            (seen if kind == "rows" else said).update(items)
            for lesson in join.add(Arrival(rows(items), NO_LABELS, None) if kind == "rows" else late(items)):
                if lesson.X is not None:
                    assert lesson.keys.tolist() == keys(lesson.X[:, 0].astype(int)).tolist()
                    learned.update(zip(lesson.X[:, 1].astype(int).tolist(), lesson.y, strict=True))
        assert learned == {number: label for number, label in said.items() if number in seen}
        assert (join.status()["received"], join.status()["matched"]) == (len(said), len(learned))


@given(
    st.lists(st.sampled_from("abc"), min_size=1, max_size=5).flatmap(
        lambda said: st.permutations([*enumerate(said, 1)])
    )
)
def test_across_partitions_the_label_sent_last_stands_whichever_is_read_last(arrivals):
    join = Join(Store("unused"), Ledger(), {}, 2, 2**20)
    join.add(Arrival(rows([7]), NO_LABELS, None))
    lessons = [one for at, label in arrivals for one in join.add(late([(7, label)], f"topic/{at}", np.array([at])))]
    assert lessons[-1].y[0] == max(arrivals)[1] and join.status()["matched"] == 1


def carried(number, label, split, sent):
    """A row that comes with its label, if it has one, from a topic."""
    if label is None:
        return Arrival(rows([number]), NO_LABELS, None)
    columns = dict(zip((row := rows([number])).column_names, row.columns, strict=True))
    columns |= {"labelled": [True], **stamp_columns(1, split, np.array([sent]))}
    return Arrival(pa.table(columns), np.array([label]), None)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.integers(0, 2), st.sampled_from(["a", "b", None]), st.integers(0, 2)), max_size=10),
    st.randoms(),
    st.sampled_from([0, 12, 1000]),
)
def test_a_row_sent_again_on_another_partition_ends_with_the_label_sent_last(sent, random, rows_before):
    unread = [[(at, *one) for at, one in enumerate(sent, 1) if one[2] == partition] for partition in range(3)]
    batcher, batches, learned = Batcher(rows_before), [], {}
    while any(unread):
        at, number, label, partition = random.choice(list(filter(None, unread))).pop(0)
        batches.append(batcher.add(carried(number, label, f"topic/{partition}", at)))
    with tempfile.TemporaryDirectory() as folder:
        store, ledger, waiting = Store(folder), Ledger(), {}
        for batch in filter(None, [*batches, batcher.drain()]):
            join = Join(store, ledger, waiting, 2, 2**20)
            for lesson in join.add(batch):
                learned.update(zip(lesson.X[:, 0].astype(int).tolist(), lesson.y, strict=True))
            waiting = {"labels": join.labels.write(Writer(store))}
    assert learned == {number: label for number, label, _ in sent if label}
    assert ledger.labels_received == 0


def test_a_late_label_outranks_one_that_a_row_carries_before_or_after_it():
    join = Join(Store("unused"), Ledger(), {}, 2, 2**20)
    arrivals = [carried(7, "own", "t/0", 5), late([(7, "late")], "l/0", np.array([1])), carried(7, "own", "t/1", 9)]
    assert [[lesson.y[0] for lesson in join.add(one)] for one in arrivals] == [["own"], ["late"], ["late"]]
    assert (join.status()["received"], join.status()["matched"]) == (1, 1)


def test_within_a_partition_order_outranks_the_senders_clocks():
    join = Join(Store("unused"), Ledger(), {}, 2, 2**20)
    join.add(late([(7, "first")], "topic/0", np.array([900])))
    assert join.add(late([(7, "second")], "topic/0", np.array([100])))[0].y == ["second"]


def test_old_rows_are_evicted_to_keep_the_budget_but_an_offered_row_never_is(tmp_path):
    store = Store(tmp_path)
    join = Join(store, Ledger(), {}, 2, 50_000)
    Offers(store).replace(rows([7]).append_column("picked", pa.array([True])))
    for start in range(0, 20_000, 100):
        join.add(Arrival(rows(range(start, start + 100)), NO_LABELS, None))
        assert join.rows.bytes <= 50_000 and len(join.rows.segments) < 30
    assert join.rows.bytes > 40_000
    lessons = join.add(late([(7, "offered"), (8, "evicted"), (19_999, "recent")]))
    met = {lesson.y[0]: (lesson.X[0, 0], lesson.picked[0]) for lesson in lessons if lesson.X is not None}
    assert met == {"offered": (7, True), "recent": (19_999, False)}
    assert join.status()["pending"] == 1


def test_sparse_rows_wait_as_they_are():
    X = sparse.random(20, 10**6, 1e-5, "csr", rng=np.random.default_rng(0))
    assert (features(pa.table(feature_columns(X)).slice(5, 10), 10**6) != X[5:15]).nnz == 0


def test_keys_are_the_documented_hash_of_the_id():
    def reference(text):
        key = 0xCBF29CE484222325
        for byte in text.encode():
            key = (key ^ byte) * 0x100000001B3 % 2**64
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            key = (key ^ key >> shift) * factor % 2**64
        return key

    ids = ["skipped", "7", "007", "", "rosé.csv:12"]
    assert keys_of(pa.array(ids).slice(1)).tolist() == [reference(text) for text in ids[1:]]
