import numpy as np
import pytest
import torch

from fsodcg.data import from_memory
from fsodcg.errors import InputError

IMAGE = np.zeros((100, 200, 3), np.uint8)


def test_tuples_dicts_and_tensors(rows):
    dataset = from_memory(
        [
            (IMAGE, [30, 40, 10, 20], "cat"),
            {"image": IMAGE, "boxes": torch.tensor([[1, 2, 3, 4], [5, 6, 201, 8]]), "labels": np.array(["a", "b"])},
            (IMAGE, [], []),
        ]
    )
    assert rows(dataset) == [("cat", 10, 20, 30, 40), ("a", 1, 2, 3, 4), ("b", 5, 6, 200, 8)]
    assert [sample.boxes.shape for sample in dataset.samples] == [(1, 4), (2, 4), (0, 4)]
    assert "example 1, box 1" in dataset.problems[0]


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        ([], "no examples"),
        ([{"image": IMAGE}], "example 1 is not"),
        ([(IMAGE, [[1, 2, 3]], "a")], "four numbers"),
        ([(IMAGE, [[1, 2, 3, 4]], ["a", "b"])], "1 boxes and 2 labels"),
        ([(IMAGE, [[1, 2, 3, 4]], [7])], "not text"),
        ([(IMAGE, [[0.1, 0.1, 0.5, 0.5]], "a")], "fractions"),
    ],
)
def test_mistakes_are_named(items, cause):
    with pytest.raises(InputError, match=cause):
        from_memory(items)
