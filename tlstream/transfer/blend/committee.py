"""The experts at work: a panel, corrected by the labels and weighed by how well each predicts them."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np

from tlstream.kernels.scaling import plausible, tamed
from tlstream.state import stored
from tlstream.transfer.blend.corrections import Correction
from tlstream.transfer.blend.labels import HORIZON, JUDGES, SPARE_JUDGES, LabelTable, Rows, in_true_shares, recent
from tlstream.transfer.blend.local import Local
from tlstream.transfer.blend.minimax import MOST_CLASSES, Minimax
from tlstream.transfer.blend.teacher import Teacher
from tlstream.transfer.blend.weighing import Evidence, fit_power, log_odds, normalised, usual_power
from tlstream.transfer.experts.building import coded
from tlstream.transfer.experts.panel import Blocks, Linear, Panel, combine
from tlstream.transfer.experts.roster import FROM_A_SOURCE, ROLES, TARGET_ONLY, UNALIGNED, Key
from tlstream.transfer.source import SourceSummary

SLACK = 32  # rows retire this many at a time
REWEIGH = 1 / 16  # the share of new judges at which the weights, and the experts without any, are brought up to date
CENTRED_FROM = 4  # labels
Columns = dict[str, np.ndarray]


@stored("Committee")
class Committee:
    """Built afresh whenever the panel or an old label changes; in between, `learn` adds labels at a fixed cost."""

    def __init__(
        self,
        panel: Panel,
        sources: dict[str, SourceSummary],
        classes: np.ndarray | None,
        table: LabelTable,
        teacher: Teacher,
    ) -> None:
        self.panel, self.classes, self.table = panel, classes, table
        self.svms = sources | ({"": teacher.summary} if teacher.summary else {})
        rows = table.rows() if table.count else None
        pools = [summary.sample for summary in sources.values()]
        self.usual = self._usual(pools, rows)
        # A source's numbers may be in other units, so the experts that use no source start from the labels' own mean.
        centre, self.bounds, self.expires = self.usual, (-np.inf, np.inf), np.inf
        if classes is None:
            self.expires = max(CENTRED_FROM, 2 * table.count) if table.count < JUDGES else np.inf
            if rows and table.count >= CENTRED_FROM:
                # The latest labels may have moved on from the rest.
                lows, highs = zip(plausible(rows.y), plausible(rows.y[-64:]), strict=True)
                self.bounds = np.minimum(*lows), np.maximum(*highs)
                centre = tamed(rows.y, self.bounds).mean(axis=0)
        self._seat(centre if classes is None else np.full(len(classes), 1 / len(classes)))
        self.local = Local(0.05 if classes is not None else 100.0)
        self.minimax: Minimax | None = None
        self.judges: Columns = {}
        self.retire_at = JUDGES + SLACK
        if rows:
            self._hear(rows, teacher)
        elif ("tlmpm", "") in self.keys and panel.source_moments:
            nothing = np.empty((0, panel.source_moments.means.shape[1]))
            self.minimax = Minimax(len(self.usual), panel.source_moments, nothing, np.empty(0, int), np.empty(0))
        self._reweigh()

    def _usual(self, pools: list[Any], rows: Rows | None) -> np.ndarray:
        """The sources' mean label or, without a source, the target's."""
        if pools:
            return np.mean([pool.weights @ coded(pool.y, self.classes) / len(pool) for pool in pools], axis=0)
        assert rows
        return coded(rows.y, self.classes).mean(axis=0)

    def _seat(self, blank: np.ndarray) -> None:
        """Settle which experts take part, and which of them can share a correction's work."""
        classify, outputs = self.classes is not None, len(blank)
        self.opinions: dict[Key, Linear] = dict(self.panel.opinions)
        for role in ("remapped", "target_linear", "target_kernel", "target_local"):
            if role != "remapped" or self.panel.opinions:
                self.opinions[role, ""] = {("one", ""): blank[None]}
        if "" in self.svms:
            self.opinions["target_svm", ""] = {("svm", ""): np.eye(outputs)}
        if classify and outputs <= MOST_CLASSES:
            self.opinions["tlmpm", ""] = {("tlmpm", ""): np.eye(outputs)}
        self.keys = list(self.opinions)
        groups = defaultdict(list)
        for number, (role, _) in enumerate(self.keys):
            features, freedom = ROLES[role].features, ROLES[role].freedom
            if features and role in FROM_A_SOURCE:
                groups[features, freedom / self.panel.noise, 0.02 / self.panel.noise].append(number)
            elif features:
                # Numbers can be far less noisy than 0/1 labels, and lie anywhere.
                groups[(features, freedom, 0.2) if classify else (features, 10 * freedom, 1000.0)].append(number)
        self.corrections = []
        for (features, freedom, level), experts in groups.items():
            width = next(iter(self.panel.features[features].values())).shape[1]
            precision = 1 / np.append(np.full(width, freedom), level)
            self.corrections.append(Correction(features, experts, precision, outputs))

    def _hear(self, rows: Rows, teacher: Teacher) -> None:
        """Take in the whole table."""
        blocks = self.blocks(rows.X)
        if teacher.summary:
            blocks["svm", ""] = teacher.held_out(rows.serial, blocks["svm", ""], self.classes)
        self.judges = judges = self._described(blocks, rows, skip=("tlmpm", ""))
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
        if len(self.judges["code"]) > self.retire_at:
            self._retire()
        vars(self).pop("blended", None)
        if self.table.count - self.weighed_at >= min(self.table.count, JUDGES) * REWEIGH:
            self._reweigh()
            return
        judges, local = self.judges, self.keys.index(("target_local", ""))
        for correction in self.corrections:
            if self.weights[correction.experts].any():
                correction.fit(judges[correction.features], judges["residuals"], judges["weight"])
        if self.weights[local]:
            self.local.fit(judges["columns"][:, :-1], judges["residuals"][:, local], judges["weight"])

    def _reweigh(self) -> None:
        self.weighed_at = self.table.count
        judges, count = self.judges, len(self.keys)
        products, rows = np.zeros((count, count)), 0.0
        if judges:
            held = judges["residuals"].astype(float)
            for correction in self.corrections:
                fitted = correction.held_out(judges[correction.features], judges["residuals"], judges["weight"])
                held[:, correction.experts] = fitted
            local = self.keys.index(("target_local", ""))
            held[:, local] = self.local.held_out(judges["columns"][:, :-1], held[:, local], judges["weight"])
            weights = self._balanced(JUDGES)
            flat = (held * np.sqrt(weights)[:, None, None]).transpose(1, 0, 2).reshape(count, -1)
            products, rows = flat @ flat.T, weights.sum()
        # Where a class is rare, its few rows are all the evidence there is.
        others = len(judges["code"]) - np.bincount(judges["code"]).max() if judges else 0
        # And a number says more about an expert than a class does.
        floor, caution = (0.0, 0.5) if self.classes is None else (0.005, 1 + self.rarity * 100 / (others + 5))
        self.evidence = Evidence(products, rows, len(self.usual), floor, caution)
        self.weights = self.weigh(np.ones(len(self.keys), bool))
        self.softness = float(np.clip(0.4 * np.sort(self.expected_shares)[-2:][0], 0.001, 0.06))
        self.power = usual_power(self.rarity)
        if judges and self.classes is not None:
            Y = np.eye(len(self.usual))[judges["code"]]
            self.power = fit_power(
                log_odds(Y - self.weights @ held, self.softness), Y, weights * ~judges["picked"], self.rarity
            )

    def weigh(self, seated: np.ndarray) -> np.ndarray:
        """The blend's weights if only the `seated` experts took part."""
        wary = np.array([role in TARGET_ONLY or role == "remapped" for role, _ in self.keys])
        return self.evidence.weigh(self._prior(), seated, wary)

    def target_only(self) -> Linear:
        """The blend of the experts that use no source."""
        alone = np.array([role in TARGET_ONLY for role, _ in self.keys])
        return self.function(self.evidence.nearest(self._prior(), alone)[0])

    @property
    def shares(self) -> np.ndarray:
        """Each class's share of all labels so far."""
        if self.classes is None:
            return np.ones(1)
        return np.array([self.table.counts.get(label, 0) for label in self.classes.tolist()]) / max(self.table.count, 1)

    @property
    def expected_shares(self) -> np.ndarray:
        """`shares`, with the sources' counting for a few labels more."""
        return (self.table.count * self.shares + 50 * self.usual) / (self.table.count + 50)

    @property
    def rarity(self) -> float:
        """From 0 to 1, as all classes but the largest fall from a tenth of the rows to a hundredth."""
        return 0.0 if self.classes is None else float(np.clip(-np.log10(1.001 - self.expected_shares.max()) - 1, 0, 1))

    def probabilities(self, F: np.ndarray) -> np.ndarray:
        return normalised(self.power * log_odds(F, self.softness))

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
        Y = tamed(rows.y, self.bounds) if self.classes is None else coded(rows.y, self.classes)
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
        old = self.judges["serial"] < self.table.count - latest - SLACK
        return in_true_shares(self.judges["code"], self.judges["weight"], old, self.shares)

    def _retire(self) -> None:
        judges = self.judges
        stay = recent(judges["code"], JUDGES, SPARE_JUDGES)
        for correction in self.corrections:
            correction.retire(judges[correction.features][~stay], judges["residuals"][~stay], judges["weight"][~stay])
        self.judges = {name: column[stay] for name, column in judges.items()}
        self.retire_at = max(int(stay.sum()), JUDGES) + SLACK

    def _prior(self) -> np.ndarray:
        """Experts that know only the labels start from nothing, and the target's SVM gains with every one it saw."""
        labels = self.table.count
        prior = np.array([self.panel.priors.get(key, ROLES[key[0]].prior) for key in self.keys])
        for number, (role, source) in enumerate(self.keys):
            if role in UNALIGNED:
                # Until labels have corrected them, they extrapolate wherever KMM cannot reach the target.
                prior[number] *= np.exp(-20 * self.panel.matches[source]["mmd_after"] ** 2 / (labels + 2))
            elif role == "target_svm":
                prior[number] *= self.table.total_weight(self.svms[""].rows) / 400
            elif role not in FROM_A_SOURCE and role != "tlmpm":
                prior[number] *= labels / (labels + 4)
        straight = max(np.mean([match.get("straight", 1.0) for match in self.panel.matches.values()] or 1.0), 0.2)
        roles = [ROLES[role] for role, _ in self.keys]
        return prior * np.array([role.rare * straight**role.straight for role in roles]) ** self.rarity
