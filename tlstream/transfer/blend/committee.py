"""The experts at work: a panel, corrected by the labels and weighed by how well each predicts them."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from tlstream.state import stored
from tlstream.transfer.blend.corrections import Correction
from tlstream.transfer.blend.labels import HORIZON, LabelTable, Rows, in_true_shares, recent
from tlstream.transfer.blend.local import Local
from tlstream.transfer.blend.minimax import MOST_CLASSES, Minimax
from tlstream.transfer.blend.weighing import USUAL_POWER, fit_power, log_odds, weigh
from tlstream.transfer.experts.building import coded
from tlstream.transfer.experts.panel import Blocks, Linear, Panel, combine
from tlstream.transfer.experts.roster import FROM_A_SOURCE, ROLES, TARGET_ONLY, Key
from tlstream.transfer.source import SourceSummary

JUDGES = 256  # the latest labels, on which the experts are weighed
SPARE_JUDGES = 48  # older ones, shared by the classes
SLACK = 64  # rows retire this many at a time
Columns = dict[str, np.ndarray]


@stored("Committee")
class Committee:
    """Built afresh whenever the panel or an old label changes; in between, `learn` adds labels at a fixed cost.

    `svms` holds each source's summary, and under "" that of the target's older labels, if there is one.
    """

    def __init__(
        self, panel: Panel, svms: dict[str, SourceSummary], classes: np.ndarray | None, table: LabelTable
    ) -> None:
        self.panel, self.svms, self.classes, self.table = panel, svms, classes, table
        rows = table.rows() if table.count else None
        pools = [summary.sample for name, summary in svms.items() if name]
        self.usual = self._usual(pools, rows)
        self._seat(len(self.usual))
        self.local = Local(0.05 if classes is not None else 100.0)
        self.minimax: Minimax | None = None
        self.judges: Columns = {}
        self.power = USUAL_POWER
        if rows:
            self._hear(rows)
        elif ("tlmpm", "") in self.keys and panel.source_moments:
            nothing = np.empty((0, panel.source_moments.means.shape[1]))
            self.minimax = Minimax(len(self.usual), panel.source_moments, nothing, np.empty(0, int), np.empty(0))
        self.refresh()

    def _usual(self, pools: list[Any], rows: Rows | None) -> np.ndarray:
        """The sources' mean label or, without a source, the target's."""
        if pools:
            return np.mean([pool.weights @ coded(pool.y, self.classes) / len(pool) for pool in pools], axis=0)
        assert rows
        return coded(rows.y, self.classes).mean(axis=0)

    def _seat(self, outputs: int) -> None:
        """Settle which experts take part, and which of them can share a correction's work."""
        classify = self.classes is not None
        blank = np.full((1, outputs), 1 / outputs) if classify else self.usual[None]
        self.opinions: dict[Key, Linear] = dict(self.panel.opinions)
        for role in ("remapped", "target_linear", "target_kernel", "target_local"):
            if role != "remapped" or self.panel.opinions:
                self.opinions[role, ""] = {("one", ""): blank}
        if "" in self.svms:
            self.opinions["target_svm", ""] = {("svm", ""): np.eye(outputs)}
        if classify and outputs <= MOST_CLASSES:
            self.opinions["tlmpm", ""] = {("tlmpm", ""): np.eye(outputs)}
        self.keys = list(self.opinions)
        groups = defaultdict(list)
        for number, (role, _) in enumerate(self.keys):
            _, features, freedom = ROLES[role]
            if features and role in FROM_A_SOURCE:
                groups[features, freedom / self.panel.noise, 0.02 / self.panel.noise].append(number)
            elif features:
                groups[features, freedom, 0.2 if classify else 1000.0].append(number)
        self.corrections = []
        for (features, freedom, level), experts in groups.items():
            width = next(iter(self.panel.features[features].values())).shape[1]
            precision = 1 / np.append(np.full(width, freedom), level)
            self.corrections.append(Correction(features, experts, precision, outputs))

    def _hear(self, rows: Rows) -> None:
        """Take in the whole table."""
        self.judges = judges = self._described(self.blocks(rows.X), rows, skip=("tlmpm", ""))
        judges["weight"] = self.table.weights(rows.serial)
        judges["weight"] = self._balanced(HORIZON)
        self._retire()
        if ("tlmpm", "") in self.keys:
            Z, codes, weights = judges["minimax"][:, :-1], judges["code"], judges["weight"]
            given = len(self.usual), self.panel.source_moments
            self.minimax = Minimax(*given, Z, codes, weights)
            for half in range(2):
                out = np.arange(len(self.judges["code"])) % 2 == half
                kept = ~np.isin(judges["serial"], self.judges["serial"][out])
                said = Minimax(*given, Z[kept], codes[kept], weights[kept]).predict(self.judges["minimax"][out, :-1])
                self.judges["residuals"][out, self.keys.index(("tlmpm", ""))] -= said

    def learn(self, rows: Rows, blocks: Blocks) -> None:
        """Add rows that the table has just taken. TL-MPM is judged on what it said before it learned them."""
        new = self._described(blocks, rows)
        if self.minimax:
            self.minimax.learn(new["minimax"][:, :-1], new["code"])
        self.judges = {name: np.concatenate([old, new[name]]) for name, old in self.judges.items()} or new
        if len(self.judges["code"]) > JUDGES + SPARE_JUDGES + SLACK:
            self._retire()
        self.refresh()

    def refresh(self) -> None:
        vars(self).pop("blended", None)
        judges, prior = self.judges, self._prior()
        products, rows = np.zeros((len(prior), len(prior))), 0.0
        if judges:
            held = judges["residuals"].astype(float)
            for correction in self.corrections:
                fitted = correction.fit(judges[correction.features], judges["residuals"], judges["weight"])
                held[:, correction.experts] = fitted
            local = self.keys.index(("target_local", ""))
            held[:, local] = self.local.fit(judges["columns"][:, :-1], held[:, local], judges["weight"])
            weights = self._balanced(JUDGES + SLACK)
            flat = (held * np.sqrt(weights)[:, None, None]).transpose(1, 0, 2).reshape(len(prior), -1)
            products, rows = flat @ flat.T, weights.sum()
        self.weights = weigh(products, rows, prior)
        alone = np.flatnonzero([role in TARGET_ONLY for role, _ in self.keys])
        self.target_weights = np.zeros(len(prior))
        self.target_weights[alone] = weigh(products[np.ix_(alone, alone)], rows, prior[alone])
        if judges and self.classes is not None:
            Y = np.eye(len(self.usual))[judges["code"]]
            self.power = fit_power(log_odds(Y - self.weights @ held, self.softness), Y, weights * ~judges["picked"])

    @property
    def shares(self) -> np.ndarray:
        """Each class's share of all labels so far."""
        if self.classes is None:
            return np.ones(1)
        return np.array([self.table.counts.get(label, 0) for label in self.classes.tolist()]) / max(self.table.count, 1)

    @property
    def softness(self) -> float:
        shares = (self.table.count * self.shares + 50 * self.usual) / (self.table.count + 50)
        return float(np.clip(0.2 * np.sort(shares)[-2:][0], 0.002, 0.1))

    def probabilities(self, F: np.ndarray) -> np.ndarray:
        return softmax(self.power * log_odds(F, self.softness), axis=1)

    @cached_property
    def blended(self) -> Linear:
        return self.function(self.weights)

    def function(self, weights: np.ndarray) -> Linear:
        """The experts' weighted sum, as one function."""
        terms = [(weight, self.opinions[key]) for key, weight in zip(self.keys, weights, strict=True) if weight]
        for correction in self.corrections if self.judges else ():
            if weights[correction.experts].any():
                coef = weights[correction.experts] @ correction.coef
                features = self.panel.features[correction.features]
                terms += [(1.0, {key: matrix @ coef[:-1] for key, matrix in features.items()})]
                terms += [(1.0, {("one", ""): coef[-1:]})]
        if self.judges and (weight := weights[self.keys.index(("target_local", ""))]):
            terms += [(weight, {("local", ""): np.eye(len(self.usual))})]
        return combine(terms)

    def blocks(self, X: Any) -> Blocks:
        return Blocks(X, self._block)

    def features(self, blocks: Blocks, name: str) -> np.ndarray:
        return np.hstack([blocks.apply(self.panel.features[name]), blocks["one", ""]], dtype=np.float32)

    def _block(self, blocks: Blocks, key: Key) -> Any:
        match key:
            case "svm", name:
                return self.svms[name].answer(blocks.X, self.classes)
            case "tlmpm", _:
                assert self.minimax
                return self.minimax.predict(blocks.apply(self.panel.features["minimax"]))
            case "local", _:
                return self.local.predict(blocks.apply(self.panel.features["columns"]))
        return self.panel.block(blocks, key)

    def _described(self, blocks: Blocks, rows: Rows, skip: Key | None = None) -> Columns:
        """All that refitting needs to know of labelled rows."""
        Y = coded(rows.y, self.classes)
        residuals = [Y if key == skip else Y - blocks.apply(opinion) for key, opinion in self.opinions.items()]
        names = {correction.features for correction in self.corrections} | {"minimax"} & self.panel.features.keys()
        return {name: self.features(blocks, name) for name in sorted(names)} | {
            "residuals": np.stack(residuals, axis=1, dtype=np.float32),
            "code": Y.argmax(axis=1) * (self.classes is not None),
            "weight": np.ones(len(Y)),
            "serial": rows.serial,
            "picked": rows.picked,
        }

    def _balanced(self, latest: int) -> np.ndarray:
        old = self.judges["serial"] < self.table.count - latest - SPARE_JUDGES
        return in_true_shares(self.judges["code"], self.judges["weight"], old, self.shares)

    def _retire(self) -> None:
        judges = self.judges
        stay = recent(judges["code"], JUDGES, SPARE_JUDGES)
        for correction in self.corrections:
            correction.retire(judges[correction.features][~stay], judges["residuals"][~stay], judges["weight"][~stay])
        self.judges = {name: column[stay] for name, column in judges.items()}

    def _prior(self) -> np.ndarray:
        """Experts that know only the labels start from nothing, and the target's SVM gains with every one it saw."""
        labels = self.table.count
        prior = np.array([self.panel.priors.get(key, ROLES[key[0]].prior) for key in self.keys])
        for number, (role, _) in enumerate(self.keys):
            if role == "target_svm":
                prior[number] = self.svms[""].rows / 200
            elif role not in FROM_A_SOURCE and role != "tlmpm":
                prior[number] *= labels / (labels + 4)
        return prior
