"""Whole jobs, step after random step, against a dictionary. The learner is a stand-in that only remembers."""

import shutil
import tempfile
from contextlib import ExitStack, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from tlstream import load
from tlstream.query.labelling import Desk, NothingToLabel
from tlstream.query.labelling.view import View
from tlstream.query.status import status
from tlstream.runtime.committing import session
from tlstream.runtime.planning.settings import read_job
from tlstream.runtime.runner import Runner
from tlstream.runtime.workers import learner
from tlstream.store.backends import Folder
from tlstream.store.parts import pack, unpack
from tlstream.store.store import Store

ids, classes = st.sampled_from("abcdef"), st.sampled_from(["yes", "no"])
some_ids = st.lists(ids, min_size=1, max_size=4)
some_labels = st.lists(st.tuples(ids, classes), min_size=1, max_size=4)
kills = st.none() | st.integers(0, 12)


class Memory:
    """For each row number, the row's `x`, which no other row has, and its label."""

    engine_ = SimpleNamespace(learner_design=None)

    def __init__(self, pairs=None):
        self.pairs = pairs or {}

    def learn(self, X, y, ids, picked):
        new = int((~self.knows(ids)).sum())
        self.pairs |= {str(number): [float(x), str(label)] for number, x, label in zip(ids, X[:, 0], y, strict=True)}
        return new

    def knows(self, ids):
        return np.array([str(number) in self.pairs for number in ids], bool)

    def rank(self, X, n):
        return np.arange(n)

    def status(self):
        return {"classes": ["no", "yes"]}

    def __getattr__(self, name):
        return lambda *arguments, **options: None


@dataclass
class Expected:
    latest: dict = field(default_factory=dict)
    """Each id's latest row, by its x."""
    labels: dict = field(default_factory=dict)
    early: dict = field(default_factory=dict)
    first: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    """For each file of labels, its lines: the id, the label, and the row if there was one."""
    rows: int = 0
    posts: int = 0

    def add_row(self, name, x):
        self.latest[name], self.rows = x, self.rows + 1
        self.first.setdefault(name, x)
        if name in self.early:
            self.labels[x] = self.early.pop(name)

    def add_label(self, name, label, row):
        if row is None:
            self.early[name] = label
        else:
            self.labels[row] = label


class Killed(BaseException):
    pass


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        for patch in (
            mock.patch.object(learner.Learner, "_new_model", lambda _: Memory()),
            mock.patch.object(learner, "pack", lambda model, known: pack(model.pairs)),
            mock.patch.object(learner, "unpack", lambda part: Memory(unpack(part))),
            mock.patch.object(View, "model", property(lambda view: Memory(load(view.store, view.version)))),
            mock.patch.object(session, "FILE_GAP", 0),
            mock.patch("os.fsync"),
        ):
            self.stack.enter_context(patch)
        self.store, self.numbers, self.xs = Store(self.folder / "store"), count(1), count(0.5)
        self.expected, self.versions, self.asked, self.posted = Expected(), {}, [], []
        self.run(None, target=self.rows(["a", "b", "c", "g", "h"]), label="y", id="id", features="x", task="classify")

    def teardown(self):
        self.stack.close()

    def write(self, header, lines, name=None):
        path = name or str(self.folder / f"file-{next(self.numbers)}.csv")
        Path(path).write_text("\n".join([header, *(",".join(map(str, line)) for line in lines), ""]))
        return path

    def rows(self, names):
        lines = [(name, next(self.xs)) for name in names]
        for line in lines:
            self.expected.add_row(*line)
        return self.write("id,x", lines)

    def labels(self, pairs):
        lines = [(name, label, self.expected.latest.get(name)) for name, label in pairs]
        for line in lines:
            self.expected.add_label(*line)
        self.expected.files[path := self.write("id,y", pairs)] = lines
        return path

    def run(self, kill_at, **given):
        """Run a job, which dies at its `kill_at`th write to the store and is then run again."""
        job, writes, write = read_job(None, {"store": self.store.uri} | given), count(), Folder.write

        def dying(files, path, *arguments, **options):
            if path.startswith(("data", "versions")) and next(writes) == kill_at:
                raise Killed
            write(files, path, *arguments, **options)

        if kill_at is not None:
            with suppress(Killed), mock.patch.object(Folder, "write", dying), Runner() as runner:
                runner.run(job)
        with Runner() as runner:
            runner.run(job)
        self.versions[self.store.latest()] = deepcopy(self.expected)

    @rule(names=some_ids, kill_at=kills)
    def send_rows(self, names, kill_at):
        self.run(kill_at, target=self.rows(names))

    @rule(pairs=some_labels, kill_at=kills)
    def send_labels(self, pairs, kill_at):
        self.run(kill_at, labels=self.labels(pairs))

    @rule(names=some_ids, pairs=some_labels, kill_at=kills)
    def send_a_day(self, names, pairs, kill_at):
        self.run(kill_at, target=self.rows(names), labels=self.labels(pairs))

    @rule(names=some_ids)
    def send_rows_and_a_copy(self, names):
        path = self.rows(names)
        self.run(None, target=[path, shutil.copy(path, self.folder / f"again-{next(self.numbers)}.csv")])

    @precondition(lambda self: self.expected.files)
    @rule(data=st.data(), kill_at=kills)
    def edit_one_cell_of_an_old_file(self, data, kill_at):
        files = self.expected.files
        path = list(files)[data.draw(st.integers(0, len(files) - 1))]
        lines = files[path] = [(name, y, row or self.expected.first.get(name)) for name, y, row in files[path]]
        name, label, row = lines[place := data.draw(st.integers(0, len(lines) - 1))]
        lines[place] = name, "no" if label == "yes" else "yes", row
        if all(later != name for later, _, _ in lines[place + 1 :]):
            self.expected.add_label(*lines[place])
        self.run(kill_at, labels=self.write("id,y", [line[:2] for line in lines], path))

    @rule()
    def ask(self):
        with suppress(NothingToLabel):
            rows = Desk(self.store).ask(2).to_pylist()
            assert all(self.expected.latest[row["id"]] == row["x"] not in self.expected.labels for row in rows)
            names = {row["id"] for row in rows}
            self.asked = [row for row in self.asked if row["id"] not in names] + rows

    @precondition(lambda self: self.asked)
    @rule(label=classes, kill_at=kills)
    def fill_in_what_was_asked(self, label, kill_at):
        for row in self.asked:
            self.expected.labels[row["x"]] = label
        lines, self.asked = [(row["id"], label, row["chosen"]) for row in self.asked], []
        self.run(kill_at, labels=self.write("id,y,chosen", lines))

    @rule(name=st.sampled_from("gh"), label=classes, kill_at=kills)
    def post(self, name, label, kill_at):
        """Under ids that are never reused. After going back, posts are learned again."""
        Desk(self.store).post([{"id": name, "y": label}])
        self.posted.append((name, label))
        self.learn_posts()
        self.run(kill_at, labels=self.write("id,y", [("g", "")]))

    def learn_posts(self):
        for name, label in self.posted[self.expected.posts :]:
            self.expected.labels[self.expected.latest[name]] = label
        self.expected.posts = len(self.posted)

    @rule(data=st.data(), names=some_ids, kill_at=kills)
    def go_back(self, data, names, kill_at):
        kept = sorted(self.versions.keys() & set(self.store.versions()))
        version = kept[data.draw(st.integers(0, len(kept) - 1))]
        self.expected, self.asked = deepcopy(self.versions[version]), []
        target = self.rows(names)
        self.learn_posts()
        self.run(kill_at, from_version=version, target=target)

    @invariant()
    def the_learner_holds_each_rows_label(self):
        assert dict(load(self.store).values()) == self.expected.labels
        about = status(self.store)
        assert (about["rows"]["labelled"], about["rows"]["target"]) == (len(self.expected.labels), self.expected.rows)
        assert about["labels"]["pending"] == len(self.expected.early)


TestHistory = History.TestCase
TestHistory.settings = settings(max_examples=6, stateful_step_count=20)
