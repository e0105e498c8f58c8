"""What the published learners share: each guides TFA's fine-tuning of a base detector's last layer."""

from abc import abstractmethod
from dataclasses import dataclass, field

import torch
from torch import Tensor

from fsodcg.bank.episodes import Episode
from fsodcg.bank.records import Support
from fsodcg.extractors import Extractor, Predictor
from fsodcg.meta.learner import Learner
from fsodcg.methods import TFA, Head, Method
from fsodcg.methods.method import Trace
from fsodcg.methods.softmax import LabelledRows, SoftmaxHead, base_predictor, detection_objective, weights_of


class Guide(Learner):
    needs_base = True
    rows: int
    steps: int  # at meta-testing

    @abstractmethod
    def adapt(self, support: Support, base: Predictor, steps: int, trace: Trace) -> SoftmaxHead:
        """Fit a head for `support.classes`, of which `base` knows some."""

    def method(self) -> Method:
        return GuidedTFA(rows=self.rows, guide=self)

    @staticmethod
    def base_of(episode: Episode) -> Predictor:
        assert episode.base is not None
        return episode.base


@dataclass
class GuidedTFA(TFA):
    guide: Guide = field(kw_only=True)

    def fit(self, support: Support, extractor: Extractor, trace: Trace) -> Head:
        return self.guide.adapt(support, base_predictor(extractor), self.guide.steps, trace)


def query_loss(predictor: Predictor, episode: Episode) -> Tensor:
    """The detection loss on the fully labelled query, with no penalty."""
    return detection_objective(LabelledRows.of(episode.query, own_only=False), predictor)(weights_of(predictor))


def to_blocks(predictor: Predictor) -> Tensor:
    """(C, D + 1, 5): each class's classifier column beside its four box columns."""
    columns = [predictor.classifier[:, :-1, None], predictor.regressor.unflatten(1, (-1, 4))]
    return torch.cat(columns, dim=2).transpose(0, 1)


def from_blocks(classes: tuple[str, ...], blocks: Tensor, background: Tensor, cosine: bool = False) -> Predictor:
    """The inverse of `to_blocks`, given the (D + 1,) classifier of background."""
    classifier = torch.cat([blocks[..., 0], background[None]]).T
    return Predictor(classes, classifier, blocks[..., 1:].transpose(0, 1).flatten(1), cosine)


def spread(classes: tuple[str, ...], base: Predictor, known: Tensor, novel: Tensor) -> Tensor:
    """(D + 1, 5 C + 1): the block `known` for background and for each class of `base`, and `novel` for the others."""
    blocks = torch.stack([known if name in base.classes else novel for name in classes])
    return weights_of(from_blocks(classes, blocks, known[:, 0]))
