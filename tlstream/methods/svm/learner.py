"""The default learner: one update for each subset of the stream, within a budget of support vectors."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from tlstream.kernels.threads import meanwhile
from tlstream.methods.svm.archive import Archive
from tlstream.methods.svm.budget import shed
from tlstream.methods.svm.calibration import fit_slopes
from tlstream.methods.svm.chain import tempered_chain
from tlstream.methods.svm.examples import Batch, Examples
from tlstream.methods.svm.machines import Machines

# Rows up to this far outside the margin stay in the pool, because the next update may well need them.
RESERVE = 0.3
# These solves need not be exact: one before the next subset, one before the archive is offered again, and one after
# which the model has hardly moved.
ROUGH_TOL, RECALL_TOL, STREAM_TOL = 1.0, 0.4, 0.2
# A pool this small is solved to scikit-learn's precision, which costs next to nothing.
SMALL_POOL, EXACT_TOL = 1000, 1e-3
# The first subset is solved from nothing, which costs most for each row. The largest bounds the memory.
FIRST_ROWS_PER_CLASS, LARGEST_SUBSET = 1000, 32_768
# A class with fewer rows than this in the first subset has some moved there.
FEWEST_FIRST_ROWS = 4
# The sizes of the two samples. Each offer of the archive scores all of it, so it cannot grow with the budget for ever.
FEWEST_ARCHIVED, MOST_ARCHIVED, REJECTED_ROWS = 2_000, 20_000, 2_000
# The archive is offered again once a class's new margin violators amount to this share of its support vectors.
# It takes more to offer it yet again in the same call, since the rows that came back were near the margin anyway.
RECALL_SHARES = (0.05, 0.3, 0.3)
# The chain's β is 0 until this share of the budget is used, and rises evenly to FULL_BETA.
ROOM, FULL_BETA = 0.5, 1.5
# The chain spares a class that holds less than this part of an even share of the budget.
SMALL_SHARE = 0.1
# A full budget is cut to this share, so that the next chunk does not fill it at once.
SHED_TO = 0.9
# The pool holds at most this many rows that are not support vectors, and two more for each that is.
SPARE_ROWS = 1000


class Learner:
    """Sends each row to one of three places.

    - The pool, if it lies in or near the margin and the chain accepts it.
    - The archive, if it lies safely outside. The archive is offered again when the model has moved, which is what
      lets a sorted stream, or a late class, meet the rows that came before.
    - The rejected (`shunned`), if the chain or the budget turned it away. These only inform the probabilities.
    """

    def __init__(self, machines: Machines, budget: int, tol: float, patience: int, rng: np.random.Generator) -> None:
        self.machines, self.budget, self.tol, self.patience, self.rng = machines, budget, tol, patience, rng
        width = machines.pool.rows.width
        self.archive, self.shunned = Archive(width, self._archive_rows()), Archive(width, REJECTED_ROWS)
        self.offered = 0
        self.surprises = np.zeros(0)

    @cached_property
    def slopes(self) -> np.ndarray:
        return fit_slopes(self.machines, Examples.stack([self.archive.contents(), self.shunned.contents()]))

    @property
    def parts(self) -> tuple[object, ...]:
        """The objects whose attributes learning replaces."""
        return self, self.machines, self.archive, self.shunned

    def renumber(self, numbers: np.ndarray, classes: int) -> None:
        vars(self).pop("slopes", None)
        before, self.surprises = self.surprises, np.zeros(classes)
        self.surprises[numbers] = before
        for part in (self.machines, self.archive, self.shunned):
            part.renumber(numbers, classes)

    def convert(self, change: Callable[[Examples], Examples]) -> None:
        """Apply `change` to all rows held, so that another learner can merge them."""
        self.machines.pool = change(self.machines.pool)
        for archive in (self.archive, self.shunned):
            archive.parts = [change(archive.contents())]

    def fit(self, batch: Batch, threads: int) -> None:
        self.learn(batch, threads)

    def learn(self, batch: Batch | Examples, threads: int) -> None:
        vars(self).pop("slopes", None)
        machines = self.machines
        counts = np.bincount(batch.labels, minlength=len(machines.present))
        if counts[~machines.present].any():
            machines.enter(counts > 0)
            self.offered = 0
            if len(self.archive):
                batch = Examples.stack([self.archive.drain(), batch.take(np.arange(len(batch)))])
        self.archive.capacity = self._archive_rows()
        touched, rough = np.zeros(len(counts), bool), max(self.tol, ROUGH_TOL)
        for subset in self._subsets(batch.labels):
            examples = meanwhile(partial(batch.take, subset), threads)
            self._solve_and_prune(touched, threads, rough)
            touched = self._admit(examples(), threads)
        tol = max(self.tol, STREAM_TOL)
        for share in RECALL_SHARES:
            if (self.surprises <= share * self._support_sizes()).all():
                break
            self.surprises = np.zeros(len(counts))
            if len(self.archive):
                # Drained first, because the rows that this solve archives have just been judged.
                archived = self.archive.drain()
                self._solve_and_prune(touched, threads, max(self.tol, RECALL_TOL))
                self._admit(archived, threads)
            touched, tol = machines.present, self.tol if len(machines.pool) > SMALL_POOL else min(self.tol, EXACT_TOL)
        self._solve_and_prune(touched, threads, tol)

    def merge(self, others: list["Learner"], threads: int) -> None:
        """Learn from the pools of other learners, whose rows have the same origin and class numbers."""
        for ours, theirs in ((self.archive, [o.archive for o in others]), (self.shunned, [o.shunned for o in others])):
            examples = Examples.stack([ours.drain(), *(archive.contents() for archive in theirs)]).distinct()[0]
            ours.add(examples, np.arange(len(examples)), self.rng)
        self.offered, self.surprises = len(self.machines.pool), self.surprises + self.budget
        pools = [other.machines.pool for other in others]
        if any((other.machines.present & ~self.machines.present).any() for other in others):
            # A learner that met only one class has all of its rows in the archive.
            pools.append(self.archive.drain())
        self.learn(Examples.stack(pools), threads)

    def _archive_rows(self) -> int:
        # Until a second class comes the pool is empty, and the archive can have its room.
        idle = 2 * self.budget if np.count_nonzero(self.machines.present) < 2 else 0
        return min(max(2 * self.budget, FEWEST_ARCHIVED), MOST_ARCHIVED) + idle

    def _support_sizes(self) -> np.ndarray:
        return np.bincount(self.machines.pool.labels[self.machines.support], minlength=len(self.machines.present))

    def _subsets(self, labels: np.ndarray) -> list[np.ndarray]:
        """A random order, cut into subsets that grow with what has been learned."""
        first = FIRST_ROWS_PER_CLASS * max(2, int(self.machines.present.sum()))
        if len(labels) <= first:
            self.offered += len(labels)
            return [np.arange(len(labels))]
        order = self.rng.permutation(len(labels))
        if not self.offered:
            # A pair whose first subset lacks one class would have nothing to judge the next subset by.
            for label in np.flatnonzero(
                np.bincount(labels[order[:first]], minlength=labels.max() + 1) < FEWEST_FIRST_ROWS
            ):
                early = np.flatnonzero(labels[order] == label)[:FEWEST_FIRST_ROWS]
                order = np.concatenate([order[early], np.delete(order, early)])
        subsets = []
        while len(order):
            size = min(max(first, self.offered), LARGEST_SUBSET)
            subsets.append(order[:size])
            order, self.offered = order[size:], self.offered + len(subsets[-1])
        return subsets

    def _admit(self, examples: Examples, threads: int) -> np.ndarray:
        """Send each row to its place, and return the mask of the classes that gained rows in the pool."""
        machines = self.machines
        sums = machines.evaluate(examples, threads)
        margins = machines.margins(sums, examples.labels)
        safe = margins >= 1 + RESERVE
        self.archive.add(examples, np.flatnonzero(safe), self.rng)
        near = np.flatnonzero(~safe)
        shares = self._support_sizes() / self.budget
        fill = shares.sum()
        accepted = tempered_chain(margins[near], FULL_BETA * max(0, fill - ROOM) / (1 - ROOM), self.patience, self.rng)
        # A new or rare class is misclassified for want of rows, so the chain must not hold that against it.
        accepted |= shares[examples.labels[near]] < SMALL_SHARE / len(sums)
        self.shunned.add(examples, near[~accepted], self.rng)
        near = near[accepted]
        if len(near):
            self.surprises = self.surprises + np.bincount(examples.labels[near], margins[near] < 1, len(sums))
            machines.add(examples.take(near), sums.take(near, 1))
        return np.bincount(examples.labels[near], minlength=len(sums)) > 0

    def _solve_and_prune(self, touched: np.ndarray, threads: int, tol: float) -> None:
        """Solve, get within the budget, and archive the rows that are no longer near the margin."""
        machines = self.machines
        if not touched.any():
            return
        machines.solve(touched, tol, threads)
        while np.count_nonzero(machines.support) > self.budget:
            while (excess := int(machines.support.sum()) - int(SHED_TO * self.budget)) > 0:
                lost = shed(machines, excess, self.rng, threads)
                self.shunned.add(lost, np.arange(len(lost)), self.rng)
            machines.solve(machines.present, tol, threads)
        support = machines.support
        margins = np.where(support, -np.inf, machines.margins(machines.sums, machines.pool.labels))
        stay = margins < self._margin_limit(margins, int(support.sum()))
        if not stay.all():
            self.archive.add(machines.pool, np.flatnonzero(~stay), self.rng)
            machines.keep(np.flatnonzero(stay))

    def _margin_limit(self, margins: np.ndarray, supports: int) -> float:
        """The margin below which a row that is not a support vector stays in the pool."""
        most = 2 * supports + SPARE_ROWS
        return min(1 + RESERVE, np.partition(margins, most)[most]) if len(margins) > most else 1 + RESERVE
