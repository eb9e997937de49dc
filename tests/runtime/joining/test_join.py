import tempfile
import time

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tlstream.runtime.committing.ledger import Ledger
from tlstream.runtime.joining.deadline import Deadline
from tlstream.runtime.joining.join import Join
from tlstream.store.store import Store
from tlstream.store.waiting.columns import Rank, label_table, row_table, with_columns
from tlstream.store.waiting.keys import fingerprints, keys_of
from tlstream.store.waiting.room import WaitingRoom
from tlstream.store.writer import Writer
from tlstream.tables.limits import MAX_CLASSES


def keys(ids):
    return keys_of(pa.array(map(str, ids), pa.string()))


class Joined:
    """A join, and a learner that only remembers. A row is (id, value), and those two are its features."""

    def __init__(self, folder="unused", budget=2**20):
        self.store, self.ledger, self.budget, self.rows = Store(folder), Ledger(), budget, {}
        self.join = Join(WaitingRoom(self.store, {}, budget=budget), self.ledger, 2)

    def restart(self):
        room = WaitingRoom(self.store, self.join.room.write(Writer(self.store)), budget=self.budget)
        self.join = Join(room, self.ledger, 2)

    def send(self, rows, *, label=None, split=0, sent=None, mends=False):
        X, ids = np.array(rows, float), [number for number, _ in rows]
        sent = None if sent is None else np.full(len(rows), sent)
        text, labelled = pa.array(map(str, ids), pa.string()), np.full(len(rows), label is not None)
        table = row_table(text, keys(ids), fingerprints(keys(ids), X), X, labelled=labelled, sent=sent)
        carried = label and label_table(keys(ids), np.full(len(rows), label), split, sent, Rank.CARRIED)
        return self.join.add_rows(with_columns(table, mends=mends), carried)

    def label(self, pairs, *, split=0, sent=None, **how):
        ids, y = zip(*pairs, strict=True)
        sent = None if sent is None else np.full(len(ids), sent)
        self.join.add_labels(label_table(keys(ids), np.array(y), split, sent), **how)

    def learned(self):
        for batch in self.join.batches():
            for place, number in enumerate(batch.rows.tolist()):
                if batch.y is None:
                    del self.rows[number]
                else:
                    row = self.rows[number][0] if batch.X is None else tuple(batch.X[place].astype(int).tolist())
                    self.rows[number] = row, batch.y[place]
        assert len(dict(self.rows.values())) == len(self.rows)
        return dict(self.rows.values())


ids = st.integers(0, 5)
events = (
    st.tuples(st.just("rows"), st.lists(st.tuples(ids, st.integers(0, 2)), min_size=1, max_size=5))
    | st.tuples(st.just("labels"), st.lists(st.tuples(ids, st.sampled_from(["a", "bb"])), min_size=1, max_size=5))
    | st.just(("restart", None))
)


@settings(max_examples=80)
@given(st.lists(events, max_size=12), st.booleans())
def test_a_label_goes_to_the_latest_row_of_its_id_in_any_order_and_across_restarts(history, mends):
    with tempfile.TemporaryDirectory() as folder:
        joined, latest, early, labels = Joined(folder), {}, {}, {}
        for kind, items in history:
            if kind == "restart":
                joined.restart()
            elif kind == "rows":
                joined.send(items, mends=mends)
                for row in items:
                    if row[0] in early:
                        labels[row] = early.pop(row[0])
                    elif mends and latest.get(row[0]) in labels:
                        labels[row] = labels.pop(latest[row[0]])
                    latest[row[0]] = row
            else:
                joined.label(items)
                labels |= {latest[number]: label for number, label in items if number in latest}
                early |= {number: label for number, label in items if number not in latest}
            assert joined.learned() == labels
        assert (joined.join.status()["matched"], joined.join.status()["pending"]) == (len(labels), len(early))


def test_rows_are_counted_as_reused_mended_or_repeated_and_only_new_ones_are_observed():
    joined = Joined()
    assert len(joined.send([(1, 0), (2, 0), (1, 0), (1, 1)])) == 3
    assert len(joined.send([(1, 1), (2, 5), (2, 6), (3, 0)], mends=True)) == 1
    status = joined.join.status()
    assert (status["reused_ids"], status["mended_rows"], status["repeated_rows"]) == (1, 2, 2)


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=5).flatmap(lambda y: st.permutations([*enumerate(y, 1)])))
def test_across_partitions_the_label_sent_last_stands_and_those_that_lose_are_counted(arrivals):
    joined = Joined()
    joined.send([(7, 0)])
    for at, label in arrivals:
        joined.label([(7, label)], split=at, sent=at)
    lost = sum(label != max(arrivals[: place + 1])[1] for place, (_, label) in enumerate(arrivals))
    status = joined.join.status()
    assert joined.learned() == {(7, 0): max(arrivals)[1]}
    assert (status["matched"], status["overtaken"], status["overtaken_ids"]) == (1, lost, ["7"] * lost)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 1), st.sampled_from([None, "a", "b"])), max_size=10), st.randoms())
def test_on_topics_a_label_finds_the_row_that_its_id_named_when_it_was_sent(sent, random):
    """The rows' topic and the labels' are each read in order, but either may be any way ahead of the other."""
    joined, latest, labels, topics = Joined(), {}, {}, ([], [])
    for at, (number, label) in enumerate([(0, None), (1, None), *sent], 1):
        if label:
            labels[latest[number]] = label
        else:
            latest[number] = number, at
        topics[bool(label)].append((at, number, label))
    while any(topics):
        at, number, label = random.choice(list(filter(None, topics))).pop(0)
        joined.label([(number, label)], sent=at) if label else joined.send([(number, at)], sent=at)
    assert joined.learned() == labels and joined.join.status()["matched"] == len(labels)


@settings(max_examples=40)
@given(st.lists(st.tuples(ids, st.sampled_from(["a", "b", None]), st.integers(0, 2)), max_size=10), st.randoms())
def test_a_row_sent_again_on_another_partition_ends_with_the_label_sent_last(sent, random):
    unread = [[(at, *one) for at, one in enumerate(sent, 1) if one[2] == partition] for partition in range(3)]
    joined = Joined()
    while any(unread):
        at, number, label, partition = random.choice(list(filter(None, unread))).pop(0)
        joined.send([(number, 0)], label=label, split=partition, sent=at)
    assert joined.learned() == {(number, 0): label for number, label, _ in sent if label}
    assert joined.join.status()["received"] == 0


def test_a_late_label_outranks_one_that_a_row_carries_before_or_after_it():
    joined = Joined()
    joined.send([(7, 0)], label="own", sent=5)
    assert joined.learned() == {(7, 0): "own"}
    joined.label([(7, "late")], split=1, sent=1)
    joined.send([(7, 0)], label="own", split=2, sent=9)
    assert joined.learned() == {(7, 0): "late"}
    assert (joined.join.status()["received"], joined.join.status()["matched"]) == (1, 1)


def test_within_a_partition_order_outranks_the_senders_clocks():
    joined = Joined()
    joined.label([(7, "first")], sent=900)
    joined.label([(7, "second")], sent=100)
    joined.send([(7, 0)])
    assert joined.learned() == {(7, 0): "second"}


def test_old_rows_are_evicted_to_keep_the_budget_but_not_one_that_is_offered_or_about_to_be_labelled(tmp_path):
    joined = Joined(tmp_path, budget=50_000)
    room, joined.join.expected = joined.join.room, lambda: keys([9])
    first = joined.send([(7, 0), (6, 0)])
    room.offers.add(with_columns(first.slice(0, 1), picked=True, version=1), [])
    joined.label([(6, "first")])
    for start in range(8, 5000, 100):
        joined.send([(number, 0) for number in range(start, start + 100)])
        assert room.rows.bytes <= 50_000 and len(room.rows.segments) < 30
    assert room.rows.bytes > 40_000
    joined.label([(6, "corrected"), (7, "offered"), (8, "evicted"), (9, "spared"), (4999, "recent")])
    met = joined.join.book.batches[1]
    assert met.y[met.picked].tolist() == ["offered"]
    assert joined.learned() == {(6, 0): "corrected", (7, 0): "offered", (9, 0): "spared", (4999, 0): "recent"}
    assert joined.join.status()["pending"] == 1


def test_only_labels_that_meet_a_row_use_up_the_classes():
    joined = Joined()
    joined.label([(number, f"class {number}") for number in range(2 * MAX_CLASSES)])
    assert not joined.ledger.classes
    joined.send([(number, 0) for number in range(MAX_CLASSES + 3)])
    assert len(joined.learned()) == MAX_CLASSES and joined.ledger.rows()["rejected"] == 3


def test_an_overdue_row_takes_the_class_once_and_a_later_label_corrects_it(tmp_path):
    joined, now = Joined(tmp_path), int(time.time() * 1000)
    joined.send([(1, 0), (2, 0)], sent=now - 120_000)
    joined.send([(3, 0)], sent=now)
    joined.send([(4, 0)], sent=now - 90_000)
    joined.label([(2, "fraud")])
    for expected in (True, False):
        joined.join.deadline = Deadline(joined.join.room, "fine", 60)
        assert any(list(iter(joined.join.assume_overdue, False))) == expected
        assert joined.learned() == {(1, 0): "fine", (2, 0): "fraud", (4, 0): "fine"}
        joined.restart()
    joined.label([(1, "fraud")])
    assert joined.learned()[1, 0] == "fraud" and joined.join.status()["assumed"] == 1


@pytest.mark.parametrize("share", [0.5, 0.05])
@pytest.mark.parametrize("change", ["one cell", "every cell", "another day"])
def test_a_file_saved_again_after_its_ids_were_reused_is_an_edit_or_another_days_by_its_agreement(change, share):
    joined, rng = Joined(), np.random.default_rng(0)
    first, second = (np.where(rng.random(300) < share, "yes", "no") for _ in range(2))
    flipped = np.where(first == "yes", "no", "yes")
    saved = {"one cell": np.r_[flipped[:1], first[1:]], "every cell": flipped, "another day": second}[change]
    joined.send([(number, 1) for number in range(300)])
    joined.label(enumerate(first), split=1, filed=True)
    joined.send([(number, 2) for number in range(300)])
    joined.label(enumerate(saved), split=2, filed=True, edited=1)
    days = {1: first, 2: saved} if change == "another day" else {1: saved}
    assert joined.learned() == {(number, day): y for day in days for number, y in enumerate(days[day])}
