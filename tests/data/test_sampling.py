from dataclasses import replace

import numpy as np
import pytest

from fsodcg.data import from_memory, sample_shots


@pytest.fixture
def pool():
    image = np.zeros((50, 50), np.uint8)
    items = [(image, [[i, 0, 40, 10], [i, 9, 40, 20], [i, 19, 40, 30]], ["a", "a", "b"]) for i in range(20)]
    dataset = from_memory([*items, (image, [[1, 1, 9, 9], [2, 2, 9, 9]], "rare")])
    dataset.samples[-1].crowd[0] = True
    return dataset


def test_exactly_k_boxes_or_all_there_are(pool):
    shots = sample_shots(pool, 3, seed=0)
    assert shots.counts() == {"a": 3, "b": 3, "rare": 1}
    assert all(len(sample.labels) and not sample.crowd.any() for sample in shots.samples)
    assert shots.problems == ['class "rare" has only 1 of the 3 boxes asked for']


def test_the_draw_depends_on_the_seed_alone(pool, rows):
    drawn = set(rows(sample_shots(pool, 3, 0)))
    backwards = replace(
        pool, samples=[sample.select(np.arange(len(sample.labels))[::-1]) for sample in pool.samples[::-1]]
    )
    assert set(rows(sample_shots(backwards, 3, 0))) == drawn != set(rows(sample_shots(pool, 3, 1)))
    assert set(rows(sample_shots(pool, 3, 0, ["b"]))) == {row for row in drawn if row[0] == "b"}
    assert drawn < set(rows(sample_shots(pool, 5, 0)))
