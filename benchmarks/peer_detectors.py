"""Other ways to detect new classes with OWL-ViT. Each takes shots and returns a function from a view to detections."""

import copy
from functools import cache

import torch
from common import now
from scipy.optimize import linear_sum_assignment
from torch.nn import functional
from torchvision.ops import batched_nms, box_convert, generalized_box_iou, sigmoid_focal_loss
from transformers import AutoProcessor, OwlViTForObjectDetection

from fsodcg import Detections
from fsodcg.boxes import iou
from fsodcg.data import load_image

OWLVIT = "google/owlvit-base-patch32"
EMBEDDING, TOKEN = slice(2, 514), slice(514, None)


@cache
def owlvit(device):
    return OwlViTForObjectDetection.from_pretrained(OWLVIT).to(device), AutoProcessor.from_pretrained(OWLVIT)


def best(boxes, scores, names):
    """The 300 best pairs of a box and a class, after NMS at 0.5."""
    top = scores.flatten().topk(min(1500, scores.numel()))
    rows, labels = top.indices // len(names), top.indices % len(names)
    keep = batched_nms(boxes[rows], top.values, labels, 0.5)[:300]
    return Detections.of(boxes[rows[keep]], top.values[keep], labels[keep], names, novel=True)


def by_queries(queries, names):
    return lambda view: best(view.regions.boxes, view.extractor.score_names(view.rows, queries).sigmoid(), names)


def text_alone(shots, views, extractor):
    names = list(shots.counts())
    return by_queries(extractor.embed_names(names), names)


def class_means(shots, vectors):
    labels = [label for sample in shots.samples for label in sample.labels]
    means = [vectors[[label == name for label in labels]].mean(0) for name in shots.counts()]
    return functional.normalize(torch.stack(means), dim=1)


def mean_embedding(shots, views, extractor):
    """The cosine to the mean class embedding of the regions that fit the shots best."""
    vectors = [
        view.regions.features[iou(torch.tensor(sample.boxes).to(view.offset), view.regions.boxes).argmax(1), EMBEDDING]
        for sample, view in zip(shots.samples, views, strict=True)
    ]
    means, names = class_means(shots, torch.cat(vectors).float()), list(shots.counts())
    return lambda view: best(view.regions.boxes, (view.regions.features[:, EMBEDDING].float() @ means.T + 1) / 2, names)


@torch.no_grad()
def image_guided(shots, views, extractor):
    """transformers' `image_guided_detection`, with each shot's crop as query; the queries are embedded only once."""
    model, processor = owlvit(extractor.device)
    queries = []
    for sample in shots.samples:
        for box in sample.boxes:
            pixels = processor(images=load_image(sample.image).crop(tuple(box)), return_tensors="pt").pixel_values
            grid = model.image_embedder(pixels.to(extractor.device))[0]
            queries.append(model.embed_image_query(grid.flatten(1, 2), grid)[0].flatten())
    means, names = class_means(shots, functional.normalize(torch.stack(queries), dim=1)), list(shots.counts())
    # Its logits are so large that their sigmoids tie at 1; dividing keeps their order.
    return lambda view: best(view.regions.boxes, (extractor.score_names(view.rows, means) / 20).sigmoid(), names)


def tokens_of(view, model):
    """The input of OWL-ViT's heads. Regions hold it at unit length; its layer norm tells the length it had."""
    unit = view.regions.features[:, TOKEN].float()
    slope, shift = unit / model.layer_norm.weight, model.layer_norm.bias / model.layer_norm.weight
    a, b, c = slope.square().sum(1), slope @ shift, shift.square().sum() - unit.shape[1]
    return (unit * ((b + (b * b - a * c).sqrt()) / a)[:, None]).detach()


def fine_tune(shots, views, extractor, budget):
    """OWL-ViT's class and box heads and the queries, for `budget` seconds, on the loss of its paper.

    Bipartite matching; focal loss (alpha 0.3, gamma 2), L1 and generalised IoU in equal parts; Adam with a cosine
    schedule and clipped gradients. The tower is frozen, so its tokens are computed once.
    """
    model, names = owlvit(extractor.device)[0], list(shots.counts())
    class_head, box_head = copy.deepcopy(model.class_head), copy.deepcopy(model.box_head)
    queries = extractor.embed_names(names).clone().requires_grad_()
    parameters = [queries, *class_head.parameters(), *box_head.parameters()]
    optimiser, tokens = torch.optim.Adam(parameters), [tokens_of(view, model) for view in views]

    def predict(inputs):
        boxes = box_convert((box_head(inputs) + model.box_bias).sigmoid(), "cxcywh", "xyxy")
        return class_head(inputs, queries, None)[0], boxes

    started, generator = now(), torch.Generator().manual_seed(0)
    while (done := (now() - started) / budget) < 1:
        optimiser.param_groups[0]["lr"] = (
            1e-4 * min(done / 0.05, 1) * float(1 + torch.cos(torch.tensor(done) * torch.pi)) / 2
        )
        optimiser.zero_grad()
        for index in torch.randperm(len(views), generator=generator)[:4].tolist():
            sample, (logits, boxes) = shots.samples[index], predict(tokens[index])
            truths = torch.tensor(sample.boxes / (sample.size * 2)).to(boxes)
            labels = torch.tensor([names.index(label) for label in sample.labels], device=boxes.device)
            misfit = torch.cdist(boxes, truths, p=1) + 1 - generalized_box_iou(boxes, truths)
            focal = [sigmoid_focal_loss(logits, torch.full_like(logits, target), 0.3, 2) for target in (0, 1)]
            cost = misfit + (focal[1] - focal[0])[:, labels]
            matched = linear_sum_assignment(cost.detach().cpu())
            ((focal[0].sum() + cost[matched].sum()) / len(labels)).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step()

    @torch.no_grad()
    def detect(view):
        logits, boxes = predict(tokens_of(view, model))
        return best(boxes.clamp(0, 1) * boxes.new_tensor(view.regions.size * 2), logits.sigmoid(), names)

    return detect
