"""Who the experts are."""

from tlstream.transfer.experts.additive import Additive
from tlstream.transfer.experts.aligned import Aligned
from tlstream.transfer.experts.expert import Expert
from tlstream.transfer.experts.graph import GraphSmoothed
from tlstream.transfer.experts.learning import LearningExpert
from tlstream.transfer.experts.linear import Linear
from tlstream.transfer.experts.neighbours import NearestRows
from tlstream.transfer.experts.svm import SourceSVM
from tlstream.transfer.experts.target_svm import TargetSVM
from tlstream.transfer.experts.target_trees import TargetTrees
from tlstream.transfer.experts.tlmpm import Minimax
from tlstream.transfer.experts.transfer import ParameterTransfer
from tlstream.transfer.experts.transfer_alone import TransferAlone
from tlstream.transfer.experts.trees import Trees

OF_A_SOURCE: list[type[Expert]] = [
    SourceSVM,
    Trees,
    Additive,
    ParameterTransfer,
    Aligned,
    Linear,
    NearestRows,
    GraphSmoothed,
]
"""Each source has its own copy of these."""

OF_THE_LABELS: list[type[LearningExpert]] = [Minimax, TransferAlone, TargetTrees, TargetSVM]
