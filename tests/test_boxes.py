import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision.ops import box_iou

from fsodcg.boxes import from_deltas, iou, share_inside, to_deltas

corner, side = st.floats(0, 500), st.floats(5, 200)
box = st.builds(lambda x, y, width, height: [x, y, x + width, y + height], corner, corner, side, side)
boxes = st.lists(box, min_size=3, max_size=3).map(lambda rows: torch.tensor(rows, dtype=torch.float64))
seeded = settings(derandomize=True, deadline=None, max_examples=50)


@seeded
@given(boxes, boxes)
def test_iou_matches_torchvision(first, second):
    torch.testing.assert_close(iou(first, second), box_iou(first, second))


@seeded
@given(boxes, boxes)
def test_deltas_round_trip(first, second):
    torch.testing.assert_close(from_deltas(first, to_deltas(first, second)), second)


def test_empty_boxes_overlap_nothing():
    point, square = torch.tensor([[1.0, 1, 1, 1]]), torch.tensor([[0.0, 0, 4, 4]])
    assert iou(point, point) == 0
    assert share_inside(square, square / 2) == 0.25
