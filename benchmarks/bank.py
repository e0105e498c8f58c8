"""Whether the bank keeps its bound on copies of coco-mini's base boxes, with generated rows of the thesis's size."""

import resource
from collections import Counter

import torch
from common import options, seconds
from generated import generated_bank

from fsodcg.bank.episodes import EpisodePlan, Episodes
from fsodcg.stages import FewShotDataModule
from fsodcg.tables import format_table


def peak(device):
    if device == "cpu":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return torch.cuda.max_memory_allocated(device)


def main():
    parser = options(__doc__)
    parser.add_argument("--copies", type=int, default=10)
    parser.add_argument("--gb", type=float, default=4.0)
    given = parser.parse_args()
    folder = given.data / "coco-mini"
    data = FewShotDataModule(pool=str(folder / "pool.json"), test=str(folder / "test.json"), novel="coco")
    samples = data.base_pool * given.copies
    before = peak(given.device)
    bank = generated_bank(samples, data.base_classes, 512, 1024, int(given.gb * 1e9), given.device)
    grown = peak(given.device) - before
    episodes, counts = iter(Episodes(bank, EpisodePlan(), 0)), Counter(bank.labels[:, 0].tolist()).values()
    boxes = sum(int((~sample.crowd).sum()) for sample in samples)
    row = {
        "boxes": boxes,
        "all of them, GB": boxes * bank.nbytes / len(bank.records) / 1e9,
        "records": len(bank.records),
        "a class": f"{min(counts)} to {max(counts)}",
        "bound, GB": given.gb,
        "bank, GB": bank.nbytes / 1e9,
        "peak growth, GB": grown / 1e9,
        "s to draw an episode": seconds(lambda: next(episodes), 3),
    }
    print(format_table([row], digits=3))


if __name__ == "__main__":
    main()
