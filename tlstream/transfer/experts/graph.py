"""Self-training that is also smoothed over the neighbour graph of the target's unlabelled rows."""

from typing import Self

import numpy as np

from tlstream.transfer.experts.expert import Block, Expert
from tlstream.transfer.experts.neighbours import closest
from tlstream.transfer.features.batch import Batch
from tlstream.transfer.features.nearest import GRAPH_RANK, Graph, Neighbours
from tlstream.transfer.training import Source, Training

COUNT, SHARPNESS = 8, 2.0  # a row's neighbours, and how fast their weights fall with distance
GROUPS_RANK, GROUPS_SCALE = 32, 0.5  # the features for self-training's groups, and their size beside the graph's


class GraphSmoothed(Expert):
    name, prior, family = "graph", 1.5, "kernels"

    def __init__(self, near: Neighbours, labels: np.ndarray, unexplained: float) -> None:
        self.near, self.labels, self.unexplained = near, labels, unexplained

    @classmethod
    def fit(cls, source: Source) -> Self | None:
        training = source.training
        if training.classes is None or not training.enough_unlabelled:
            return None
        if "graph" not in training.shared:
            view = closest(source, "root", "own")[0] if source.aligning["root"] > 0.2 else "own"
            kernel = training.kernel(view)
            near = Neighbours(kernel.expansion.view, kernel.rows[-1], COUNT, SHARPNESS, True)
            training.shared["graph"] = view, near, Graph(near.weights(near.anchors, skip_self=True).tocsr())
        view, near, graph = training.shared["graph"]
        labels = training.self_trainer(view).spread(source.first_guess, source.mean, graph)
        return cls(near, labels, source.ridge(view).unexplained)

    def scores(self, batch: Batch) -> np.ndarray:
        return batch[self.near] @ self.labels

    def blocks(self, training: Training) -> dict[str, Block]:
        # The groups that self-training found are often right even where their names are wrong.
        groups = (self.labels - self.labels.mean(axis=0)) / (np.sqrt(self.labels.var(axis=0).sum()) + 1e-9)
        coef = np.hstack([training.shared["graph"][2].embedding(training.rng), GROUPS_SCALE * groups])
        return {"graph": Block(self.near, coef, training.reference, GRAPH_RANK + GROUPS_RANK)}
