"""`Aligned`, refitted a few times to its own answers on the target's unlabelled rows."""

from typing import Self

from tlstream.state import stored
from tlstream.transfer.experts.aligned import Aligned
from tlstream.transfer.features.selftraining import Student
from tlstream.transfer.training import ALIGNING, Source, Training


def student(training: Training, view: str) -> Student:
    if (key := f"student {view}") not in training.shared:
        training.shared[key] = Student(training.kernel(view))
    return training.shared[key]


@stored("SelfTrainedExpert")
class SelfTrained(Aligned):
    name, prior, family = "self_trained", 2.5, "kernels"

    @classmethod
    def fit(cls, source: Source) -> Self | None:
        training = source.training
        if training.classes is None or not training.crowded:
            return None
        terms = [
            (training.kernel(view).expansion, share * student(training, view).taught(source.first_guess, source.mean))
            for view, share in source.aligning.items()
        ]
        return cls(terms, max(source.ridge(view).unexplained for view in ALIGNING))
