"""Build a panel from the sources' pools and a sample of the target. No target label is used, so none can leak."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from tlstream.kernels.nystroem import draw, stack
from tlstream.kernels.scaling import moments, tamed, units
from tlstream.methods.copies import originals
from tlstream.methods.kmm import KMM
from tlstream.methods.moments import ClassMoments
from tlstream.transfer.experts.neighbours import Graph, Neighbours
from tlstream.transfer.experts.panel import Linear, Panel, combine
from tlstream.transfer.experts.ridge import OPEN_RANK, Basis, Ridge, spectrum
from tlstream.transfer.experts.roster import ROLES
from tlstream.transfer.experts.selftraining import Student
from tlstream.transfer.experts.views import VIEWS, View, busiest
from tlstream.transfer.source import SourceSummary

POOLED_ROWS, LEAST_ROWS = 2048, 256  # of all sources together, and of each
LANDMARKS = 256
MINIMAX_RANK = 40
CROWD = 50  # target rows; fewer have no structure to learn from
SHIFTS = 200
ALIGNING = ("own", "root")


def coded(y: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    """Labels as the experts learn them: a column for each output, or a 0/1 column for each class."""
    return tamed(y) if classes is None else np.eye(len(classes))[np.searchsorted(classes, y)]


def build_panel(
    sources: dict[str, SourceSummary], target: Any, classes: np.ndarray | None, indicator: np.ndarray | None, seed: int
) -> Panel:
    return _Builder(sources, target, classes, indicator, np.random.default_rng(seed)).panel


class _Builder:
    def __init__(
        self,
        sources: dict[str, SourceSummary],
        target: Any,
        classes: np.ndarray | None,
        indicator: np.ndarray | None,
        rng: np.random.Generator,
    ) -> None:
        self.sources, self.classes, self.rng = sources, classes, rng
        pools = [s.sample.smaller(max(POOLED_ROWS // len(sources), LEAST_ROWS)) for s in sources.values()]
        self.labels, self.shares = [coded(pool.y, classes) for pool in pools], [pool.weights for pool in pools]
        firsts = [originals(pool.X, pool.y) for pool in pools]
        self.copies = [np.bincount(first)[first] for first in firsts]
        self.panel = Panel(busiest([pool.X for pool in pools] + [target]))
        self.domains = [pool.X for pool in pools] + [target]
        if any(map(sparse.issparse, self.domains)):
            self.domains = [sparse.csr_matrix(X) for X in self.domains]
        if (columns := self.panel.columns) is not None:
            self.domains = [X[:, columns] for X in self.domains]
            indicator = None if indicator is None else indicator[columns]
        self.rows: dict[str, list[np.ndarray]] = {}
        self.spread: list[np.ndarray] = []
        self.bases: dict[str, Basis] = {}
        for name in VIEWS if sources else ALIGNING:
            self._add_view(name, indicator)
        self.crowded = target.shape[0] >= CROWD
        self.fair = [self._fair(i) for i in range(len(sources))]
        self.anchors = [np.unique(first[fair]) for first, fair in zip(firsts, self.fair, strict=True)]
        self.weights = [self._match(i, name) for i, name in enumerate(sources)]
        self.ridges = {
            name: list(
                map(Ridge, basis.features, self.labels, self.weights if name == "joint" else self.shares, self.copies)
            )
            for name, basis in self.bases.items()
        }
        self.mixes = [self._mix(i) for i in range(len(sources))]
        self._add_features()
        for i, name in enumerate(sources):
            self._add_opinions(i, name)
        if sources:
            self._add_shared()

    def _add_view(self, name: str, indicator: np.ndarray | None) -> None:
        self.panel.views[name], rows = View.fit(name, self.domains, self.labels, indicator, self.rng)
        everyone = np.vstack(rows)
        landmarks = self.panel.landmarks[name] = everyone[draw(len(everyone), LANDMARKS, self.rng)]
        self.rows[name], self.bases[name] = rows, Basis(rows, landmarks)

    def _match(self, i: int, name: str) -> np.ndarray:
        """A pool's weights: its classes' true shares, times how much each row resembles the target."""
        S, T, shares = self.rows["joint"][i], self.rows["joint"][-1], self.shares[i]
        # KMM sees the pool, in which rare classes are too common, so its report needs a draw in the true shares.
        kmm = KMM(bound=10.0, ridge=1.0, n_components=96).match(S, T)
        fair = self.fair[i]
        report = kmm if len(fair) == len(S) else KMM(bound=10.0, ridge=1.0, n_components=96).match(S[fair], T)
        self.panel.matches[name] = {
            "effective_rows": kmm.effective_size_,
            "mmd_before": report.mmd_before_,
            "mmd_after": report.mmd_after_,
            "overlap": report.overlap_,
            "noise": 1 / len(fair) + 1 / len(T),
        }
        weights = shares * (0.3 + 0.7 * kmm.weights_)
        # Matching must not undo the shares.
        if self.classes is not None and len(fair) < len(S):
            Y = self.labels[i]
            weights *= Y @ (shares @ Y / np.maximum(weights @ Y, 1e-12))
        return weights / weights.mean()

    def _add_features(self) -> None:
        features = self.panel.features
        for name, basis in self.bases.items():
            if len(ridges := self.ridges[name]) == 1:
                told = ridges[0].values, ridges[0].vectors
            else:
                told = spectrum(np.vstack(basis.features[:-1]) if ridges else 0.3 * basis.target)
            features[name] = {("kernel", name): basis.left_open(*told)}
        T = self.rows["own"][-1]
        size = np.sqrt(T.var(axis=0).sum()) if self.crowded else 1.0
        features["columns"] = {("view", "own"): np.eye(T.shape[1]) / max(size, 0.1)}
        if self.classes is not None:
            own = self.bases["own"]
            everyone = np.vstack(own.features)
            leading = spectrum(everyone - everyone.mean(axis=0))[1][:, :MINIMAX_RANK]
            self.minimax_rows = [P @ leading for P in own.features]
            features["minimax"] = {("kernel", "own"): own.lift(leading, np.zeros(leading.shape[1]))}
        if self.crowded and self.sources and self.classes is not None:
            self.graph_view = self._closest(0, "root", "own")[0] if self.mixes[0]["root"] > 0.2 else "own"
            near = Neighbours(self.rows[self.graph_view][-1], 8, 2.0)
            self.panel.neighbours["graph", ""] = self.graph_view, near
            self.graph = Graph(near.weights(near.anchors, skip_self=True))
            features["graph"] = {("graph", ""): self.graph.embedding(self.rng)}
            self.students = {name: Student(self.bases[name]) for name in ALIGNING}

    def _said(self, i: int, view: str) -> Linear:
        ridge = self.ridges[view][i]
        return {("kernel", view): self.bases[view].lift(ridge.coef, ridge.constant)}

    def _aligned(self, i: int) -> Linear:
        return combine([(share, self._said(i, view)) for view, share in self.mixes[i].items()])

    def _mix(self, i: int) -> dict[str, float]:
        """How far to trust each of the views that align the domains: less where they still lie apart."""
        trust = []
        for view in ALIGNING:
            gap = self.shares[i] @ self.bases[view].features[i] / len(self.shares[i]) - self.bases[view].target.mean(
                axis=0
            )
            trust.append(-(gap @ gap) / 0.05 - np.log(self.ridges[view][i].unexplained + 0.1))
        return dict(zip(ALIGNING, softmax(trust).tolist(), strict=True))

    def _first_guess(self, i: int) -> np.ndarray:
        """What source `i` says of the target's rows, once each domain is centred by itself."""
        return np.sum(
            [share * self.ridges[view][i].predict(self.bases[view].target) for view, share in self.mixes[i].items()],
            axis=0,
        )

    def _add_opinions(self, i: int, name: str) -> None:
        Y, shares = self.labels[i], self.shares[i]
        missed = {view: ridges[i].unexplained for view, ridges in self.ridges.items()}
        svm: Linear = {("svm", name): np.eye(Y.shape[1])}
        view, near, missed["nearest"] = self._closest(i, "direction", "joint")
        self.panel.neighbours["neighbours", name], nearest = (view, near), {("neighbours", name): Y[self.anchors[i]]}
        linear, missed["linear"] = self._linear(i, name)
        mix = 0.5 if self.classes is not None else 1 / (1 + (missed["nearest"] / max(missed["direction"], 1e-9)) ** 2)
        opinions = {
            "source": (svm, None),
            "corrected": (svm, None),
            "transfer": (self._said(i, "joint"), missed["joint"]),
            "aligned": (self._aligned(i), missed["own"]),
            "linear": (linear, missed["linear"]),
            "neighbours": (
                combine([(mix, nearest), (1 - mix, self._said(i, "direction"))]),
                min(missed["nearest"], missed["direction"]),
            ),
        }
        if "graph" in self.panel.features:
            start, mean = self._first_guess(i), shares @ Y / len(Y)
            taught = {
                ("kernel", view): self.mixes[i][view] * student.taught(start, mean)
                for view, student in self.students.items()
            }
            opinions["self_trained"] = taught, max(missed["own"], missed["root"])
            self.spread.append(self.students[self.graph_view].spread(start, mean, self.graph))
            opinions["graph"] = {("graph", ""): self.spread[-1]}, missed[self.graph_view]
        best = min(missed.values())
        priors = {role: ROLES[role].prior * _merit(loss, best) for role, (_, loss) in opinions.items()}
        # Where a straight line does as well as anything, the SVM has little to add.
        edge = np.clip(3 * (missed["linear"] - best) / (missed["linear"] + 0.01), 0.15, 1.0)
        lead = edge * self._lead(i, name) * sum(priors.values())
        for role, (opinion, _) in opinions.items():
            self.panel.opinions[role, name] = opinion
            self.panel.priors[role, name] = (priors[role] + lead * (opinion is svm) / 2) / len(self.sources)
        self.panel.matches[name]["unexplained"] = best
        if self.classes is not None:
            # An expert that explains less than twice the small classes' share has found next to nothing.
            smooth = max(1 - loss for view, loss in missed.items() if view != "nearest")
            least = 2 * (1 - (shares @ Y).max() / len(Y)) + 1e-9
            self.panel.matches[name]["straight"] = (1 - missed["linear"]) / max(smooth, min(least, 0.02))

    def _lead(self, i: int, name: str) -> float:
        """The odds on a source's SVM against its other experts, which have seen only the pool."""
        match = self.panel.matches[name]
        alike = np.exp(-max(match["mmd_before"] ** 2 - 2 * match["noise"], 0.0) / 0.003)
        # A class that the pool holds whole is no better known to the SVM.
        unseen = np.sqrt(max(self.sources[name].rows / len(self.labels[i]) * self._thinning(i), 1.0))
        return float(alike * (unseen - 0.5) + 0.1 * np.log(unseen))

    def _thinning(self, i: int) -> float:
        """The weight in the pool of a row of the second largest class."""
        Y, shares = self.labels[i], self.shares[i]
        if self.classes is None:
            return 1.0
        second = np.argsort(shares @ Y)[-2:][0]
        return float(shares @ Y[:, second] / max(Y[:, second].sum(), 1))

    def _fair(self, i: int) -> np.ndarray:
        """Rows of a pool, drawn so that the classes have their true shares."""
        return np.flatnonzero(self.rng.random(len(self.shares[i])) * self.shares[i].max() <= self.shares[i])

    def _closest(self, i: int, usual: str, other: str) -> tuple[str, Neighbours, float]:
        """The view in which a source row's neighbours best tell its label, and the share of variance that they miss."""
        Y, found = self.labels[i][self.anchors[i]], []
        tried = draw(len(Y), 512, self.rng)
        if self.classes is not None and len(tried) - Y[tried].sum(axis=0).max() < CROWD:
            # So few rows of the other classes would make the figure a matter of luck.
            tried = np.arange(len(Y))
        for view in (usual, other):
            near = Neighbours(self.rows[view][i][self.anchors[i]], 6, 4.0)
            errors = near.weights(near.anchors[tried], skip_self=True) @ Y - Y[tried]
            found.append((view, near, float((errors**2).sum(axis=1).mean() / (Y.var(axis=0).sum() or 1.0))))
        return found[found[1][2] + 0.01 < 0.9 * found[0][2]]

    def _linear(self, i: int, name: str) -> tuple[Linear, float]:
        S, Y, shares = self.rows["own"][i], self.labels[i], self.shares[i]
        ridge, present = Ridge(S, Y, shares, self.copies[i]), np.flatnonzero(Y.any(axis=0))
        if self.classes is None or len(present) < 2:
            return {("view", "own"): ridge.coef, ("one", ""): ridge.constant[None]}, ridge.unexplained
        # Fitted with the classes evened out, which ranks a rare one better; the intercepts restore the shares.
        counts = Y.sum(axis=0)[present]
        even = np.maximum(counts.mean() / counts / 2, 1.0)
        codes = Y[:, present].argmax(axis=1)
        # A rough fit serves, so it need not converge, and a class may have a single row.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            # C goes in as a weight on every row, because scikit-learn's name for it depends on the version.
            fitted = LogisticRegression(max_iter=40).fit(S, codes, 0.3 * min(S.shape[1], 30) * even[codes])
        coef = self.panel.logistic[name] = np.zeros((S.shape[1] + 1, len(present)))
        coef[:, -len(fitted.coef_) :] = np.vstack([fitted.coef_.T, fitted.intercept_])
        coef[-1] += np.log((shares @ Y)[present] / (counts * even))
        errors = ((softmax(S @ coef[:-1] + coef[-1], axis=1) - Y[:, present]) ** 2).sum(axis=1)
        missed = shares @ errors / len(Y) / (1 - ((shares @ Y / len(Y)) ** 2).sum())
        # That is the error on the rows it was fitted to, which flatters it by about this much.
        flattery = 2 * coef[:, 1:].size / (len(Y) - counts.max()) / np.mean(1 / self.copies[i])
        return {("logistic", name): np.eye(Y.shape[1])[present]}, min(
            ridge.unexplained, missed + flattery * min(missed + 0.2, 0.5)
        )

    def _add_shared(self) -> None:
        panel, count = self.panel, len(self.sources)
        unexplained = min(min(match["unexplained"] for match in panel.matches.values()), 0.93)
        panel.noise = 0.03 + 0.7 * unexplained / (1 - unexplained)
        guesses = np.hstack([self._first_guess(i) for i in range(count)])
        centre = guesses.mean(axis=0)
        size = np.sqrt(guesses.var(axis=0).sum()) if self.crowded else np.sqrt(count * self.labels[0].var(axis=0).sum())
        leading = spectrum(guesses - centre)[1][:, :OPEN_RANK] / (size or 1.0)
        panel.features["opinions"] = {("one", ""): -centre[None] @ leading} | {
            ("kernel", view): np.hstack([self._aligned(i)["kernel", view] for i in range(count)]) @ leading
            for view in ALIGNING
        }
        if self.spread:
            # The groups that self-training found are often right even where their names are wrong.
            groups = np.hstack(self.spread) - np.hstack(self.spread).mean(axis=0)
            groups = groups @ spectrum(groups)[1][:, :32] / (np.sqrt(groups.var(axis=0).sum()) + 1e-9)
            panel.features["graph"]["graph", ""] = np.hstack([panel.features["graph"]["graph", ""], 0.5 * groups])
        if self.classes is not None:
            codes, weights = np.vstack(self.labels).argmax(axis=1), np.concatenate(self.weights)
            Z = np.vstack(self.minimax_rows[:-1]).astype(float)
            panel.source_moments = ClassMoments(Z.shape[1]).update(Z, codes, weights)
        self._measure_shift()

    def _measure_shift(self) -> None:
        S, variance = stack(self.domains[:-1]), moments(self.domains[-1])[1]
        mean = np.asarray(self.domains[-1].mean(axis=0)).ravel()
        unit = units((variance + moments(S)[1]) / 2)
        before, after = (
            np.abs(S.T @ (weights / weights.sum()) - mean) / unit
            for weights in map(np.concatenate, (self.shares, self.weights))
        )
        columns = np.arange(len(unit)) if self.panel.columns is None else self.panel.columns
        widest = np.argsort(-before, kind="stable")[:SHIFTS]
        self.panel.shift = [(int(columns[c]), float(before[c]), float(after[c])) for c in widest]


def _merit(loss: float | None, best: float) -> float:
    """How far to mark down an expert that does worse than the best on the source's own rows."""
    return 1.0 if loss is None else float(((best + 0.02) / (loss + 0.02)) ** 1.5)
