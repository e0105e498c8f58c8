"""A model as one ONNX graph, traced from the functions that `detect` calls."""

import json
import logging
import warnings
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from fsodcg.bank.scene import View
from fsodcg.errors import InputError
from fsodcg.extractors import OwlDino
from fsodcg.files import replacing
from fsodcg.methods.default import SigmoidHead
from fsodcg.methods.lessons import THRESHOLD, overlaps
from fsodcg.packing import moved
from fsodcg.storage.model import Model

_SIZE = (1000, 1000)  # every step is blind to the image's proportions, so boxes are scaled to them last


class Graph(nn.Module):
    """From (height, width, 3) bytes to the boxes, scores and finest labels of what is not superseded."""

    def __init__(self, model: Model, threshold: float | None) -> None:
        super().__init__()
        self.extractor = extractor = OwlDino(**model.extractor.settings(), precision="float32")
        self.towers = extractor.towers
        _ = extractor.base_embeddings, extractor.generic_embeddings  # the text tower stays out of the graph
        self.names = list(dict.fromkeys([*extractor.classes, *model.tiles]))
        self.lessons: list[Any] = [moved(lesson, "cpu") for lesson in model.lessons]
        self.parents, self.threshold = model.parents, threshold

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        view = View(self.extractor, self.extractor.regions([image], [_SIZE])[0])
        # Shapes stay fixed until the end: a box that is not to be shown gets the score 0.
        boxes, scores, labels = torch.zeros(0, 4), torch.zeros(0), torch.zeros(0, dtype=torch.long)
        if self.extractor.classes:
            boxes, scores, labels = self.extractor.find(view.regions)
            scores = scores * self._passes(scores, self.extractor.threshold)
        for lesson in (lesson for lesson in self.lessons if not lesson.refines):
            new_boxes, new_scores, own = lesson.head.find(view)
            new_labels = self._indices(lesson.head.classes)[own]
            new_scores = new_scores * (new_labels >= 0)
            covered, outscored = overlaps(boxes, new_boxes, new_scores)
            retaught = torch.tensor([name in lesson.classes for name in self.names])[labels]
            shown = torch.cat([~covered & ~retaught, ~outscored & self._passes(new_scores, THRESHOLD)])
            boxes, labels = torch.cat([boxes, new_boxes]), torch.cat([labels, new_labels])
            scores = torch.cat([scores, new_scores]) * shown
        size = torch.stack([torch.scalar_tensor(image.shape[axis]) for axis in (1, 0, 1, 0)])
        labels, shown = self._finest(view, boxes, labels), scores > 0
        return (boxes / torch.tensor(_SIZE * 2) * size)[shown], scores[shown], labels[shown]

    def _indices(self, names: Iterable[str]) -> Tensor:
        return torch.tensor([self.names.index(name) if name else -1 for name in names])  # a forgotten class has no name

    def _passes(self, scores: Tensor, usual: float) -> Tensor:
        return scores >= (usual if self.threshold is None else self.threshold)

    def _finest(self, view: View, boxes: Tensor, labels: Tensor) -> Tensor:
        heads = [lesson.head for lesson in self.lessons if lesson.refines]
        if not heads:
            return labels
        names = [name for head in heads for name in head.classes]
        children, parents = self._indices(names), self._indices(self.parents.get(name, "") for name in names)
        probabilities = torch.cat([head.classify(view, boxes) for head in heads], dim=1)
        for _ in set(self.parents.values()):  # the tree is no deeper than that
            best, child = (probabilities * (labels[:, None] == parents)).max(1)
            labels = torch.where(best >= THRESHOLD, children[child], labels)
        return labels


def write_onnx(model: Model, path: Path, threshold: float | None) -> None:
    _check(model)
    graph, sides = Graph(model, threshold).eval(), {0: "height", 1: "width"}
    for chatty in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            graph,
            (torch.zeros(480, 640, 3, dtype=torch.uint8),),
            input_names=["image"],
            output_names=["boxes", "scores", "labels"],
            dynamic_shapes=[sides],
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props["names"] = json.dumps(graph.names)
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of the exporting machine
    with replacing(path) as scratch:
        scratch.write_bytes(program.model_proto.SerializeToString())


def _check(model: Model) -> None:
    if not isinstance(model.extractor, OwlDino) or model.base is not model.extractor:
        raise InputError("only models of the default extractor, with its own base classes, can be exported")
    if not all(isinstance(lesson.head, SigmoidHead) for lesson in model.lessons):
        raise InputError("only classes that the default method taught can be exported")
    if tiled := [name for name, tile in model.tiles.items() if tile]:
        raise InputError(
            f"{tiled[0]!r} is found on tiles, which a graph cannot cut; teach it on crops and export that model"
        )
    if not find_spec("onnxscript"):
        raise InputError("exporting needs more packages; install fsodcg with its extra, as in pip install '.[export]'")
