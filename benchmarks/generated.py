"""A bank of generated rows, at the size of the thesis's features."""

import torch

from fsodcg.bank.device import fill_bank
from fsodcg.bank.records import Records


def generated_bank(samples, classes, rows, width, limit, device, shots=None):
    """Real or generated boxes, with random features. A quarter of each record's rows lie on its box."""
    generator = torch.Generator().manual_seed(0)
    codes = torch.randint(256, (1, 2 * rows, width), dtype=torch.uint8, generator=generator)

    def one(box):
        start = int(torch.randint(rows, (), generator=generator))
        boxes = torch.tensor(box).float().repeat(1, rows, 1)
        boxes[:, 1:] += 0.5 * torch.rand(rows - 1, 4, generator=generator)
        boxes[:, rows // 4 :] += 10_000
        low, step = torch.full((1, 1, width), -0.5), torch.full((1, 1, width), 1 / 255)
        return Records(codes[:, start : start + rows].clone(), low, step, boxes, torch.ones(1, rows))

    def record(own):
        return [[one(box) for box in sample.boxes] for sample in own]

    return fill_bank(samples, classes, torch.zeros(len(classes), 0, device=device), record, limit, shots)
