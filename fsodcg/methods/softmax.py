"""What the published methods share: Faster R-CNN's rows, and its softmax and box losses on them."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from fsodcg.bank.records import IS, Support
from fsodcg.bank.scene import View
from fsodcg.boxes import iou
from fsodcg.errors import InputError
from fsodcg.extractors import Extractor, Predictor
from fsodcg.extractors.predictor import DELTA_SCALE
from fsodcg.methods.labelling import match
from fsodcg.methods.method import Head
from fsodcg.solvers import Loss, Objective, Softmax, SquaredError, Term
from fsodcg.structures import Detections

FOREGROUND = 0.5  # IoU


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """N rows for a softmax over C classes."""

    features: Tensor  # (N, D)
    labels: Tensor  # (N,) C is background
    deltas: Tensor  # (N, 4) to the true box; only foreground rows' count
    records: Tensor  # (N,) which record each came from

    @classmethod
    def of(cls, support: Support, own_only: bool = True) -> "LabelledRows":
        found = match(support, own_only)
        is_class = (found.relations == IS) & (found.overlap >= FOREGROUND)[..., None]
        labels = functional.pad(is_class.float(), (0, 1), value=0.5).argmax(2)
        records, rows = support.weights.nonzero(as_tuple=True)
        return cls(support.features[records, rows], labels[records, rows], found.deltas[records, rows], records)

    def __getitem__(self, which: Tensor) -> "LabelledRows":
        return LabelledRows(self.features[which], self.labels[which], self.deltas[which], self.records[which])


def sample_regions(view: View, truths: Tensor, rows: int, generator: torch.Generator) -> Tensor:
    """Indices of regions that, with the true boxes, make at most `rows` rows, at most a quarter of them foreground."""
    order = torch.randperm(len(view.regions.boxes), generator=generator).to(truths.device)
    is_object = iou(view.regions.boxes[order], truths).amax(1) >= FOREGROUND
    objects = order[is_object][: max(rows // 4 - len(truths), 0)]
    return torch.cat([objects, order[~is_object][: max(rows - len(truths) - len(objects), 0)]])


def detection_objective(rows: LabelledRows, like: Predictor, box_loss: type[Loss] = SquaredError) -> Objective:
    """Mean cross-entropy, plus the box error of each foreground row's own class, summed and divided by N."""
    classes, share = len(like.classes), 1 / max(len(rows.labels), 1)
    objects = rows[rows.labels < classes]
    own = functional.one_hot(objects.labels, classes).repeat_interleave(4, dim=1).to(rows.features.dtype)
    scaled = torch.stack([column * scale for column, scale in zip(objects.deltas.T, DELTA_SCALE, strict=True)], dim=1)
    softmax = Softmax(rows.labels, rows.features.new_full((len(rows.labels), 1), share))
    terms = [
        Term(like.class_inputs(rows.features), softmax, classes + 1, groups=rows.records),
        Term(
            like.box_inputs(objects.features),
            box_loss(scaled.repeat(1, classes), share * own),
            4 * classes,
            groups=objects.records,
        ),
    ]

    def renormalise(weights: Tensor) -> Tensor:
        return torch.cat([functional.normalize(weights[:, : classes + 1], dim=0), weights[:, classes + 1 :]], dim=1)

    return Objective(terms, project=renormalise) if like.cosine else Objective(terms)


def weights_of(predictor: Predictor) -> Tensor:
    """(D + 1, 5 C + 1): classifier and regressor side by side, as `detection_objective` takes them."""
    return torch.cat([predictor.classifier, predictor.regressor], dim=1)


def with_weights(like: Predictor, weights: Tensor) -> Predictor:
    columns = len(like.classes) + 1
    return replace(like, classifier=weights[:, :columns], regressor=weights[:, columns:])


def random_predictor(classes: tuple[str, ...], like: Tensor, cosine: bool) -> Predictor:
    """Detectron2's start: normal weights and no bias. `like` is (..., D) features."""
    generator = torch.Generator(like.device).manual_seed(0)

    def draw(columns: int, deviation: float) -> Tensor:
        values = torch.randn(like.shape[-1], columns, generator=generator, device=like.device, dtype=like.dtype)
        return functional.pad(deviation * values, (0, 0, 0, 1))

    return Predictor(classes, draw(len(classes) + 1, 0.01), draw(4 * len(classes), 0.001), cosine)


def base_predictor(extractor: Extractor) -> Predictor:
    if extractor.predictor is None:
        raise InputError(
            "this method starts from a softmax base detector, and the extractor has none; set --model.fit_base true"
        )
    return extractor.predictor


def unclaimed(base: Predictor, view: View) -> Tensor:
    """(R,) bool: the regions that the base detector calls background and that gave it no detection."""
    *_, sources = base.detect(view.rows, view.regions.boxes, view.regions.size)
    return is_background(base, view.rows).index_fill(0, sources, False)


def is_background(base: Predictor, rows: Tensor) -> Tensor:
    return base.probabilities(rows).argmax(-1) == len(base.classes)


@dataclass(frozen=True, eq=False)
class SoftmaxHead(Head):
    """A predictor on every region or, if `hierarchical`, on those that the base detector leaves."""

    classes: tuple[str, ...]
    predictor: Predictor
    hierarchical: bool = False

    def detect(self, view: View) -> Detections:
        seen = unclaimed(base_predictor(view.extractor), view) if self.hierarchical else slice(None)
        boxes, scores, labels, _ = self.predictor.detect(view.rows[seen], view.regions.boxes[seen], view.regions.size)
        return Detections.of(boxes, scores, labels, self.classes, novel=True)

    def classify(self, view: View, boxes: Tensor) -> Tensor:
        return self.predictor.probabilities(view.extractor.describe(view.regions, boxes))[:, :-1]
