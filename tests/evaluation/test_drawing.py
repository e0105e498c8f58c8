import numpy as np
import pytest
from PIL import Image

from fsodcg.evaluation import drawing
from fsodcg.evaluation.drawing import draw_boxes

BLANK = Image.new("RGB", (300, 200))


def test_a_box_is_drawn_where_it_is_on_a_copy():
    drawn = np.asarray(draw_boxes(BLANK, [[50, 60, 250, 150]], ["cat"], [0.9])).any(axis=2)
    assert drawn[150, 50:250].all() and drawn[60:150, 250].all()
    assert not drawn[62:148, 52:248].any() and not np.asarray(BLANK).any()


def test_colour_follows_the_name():
    def colour(names):
        return draw_boxes(BLANK, [[50, 60, 250, 150], [5, 20, 9, 30]], names).getpixel((100, 150))

    assert colour(["cat", "ant"]) == colour(["cat", "yak"]) != colour(["dog", "ant"])


@pytest.mark.parametrize("pair", ["浣熊", "龙鱼", "ねこ", "고양", "кж", "$["])
def test_letters_are_not_drawn_as_the_same_empty_box(monkeypatch, pair):
    monkeypatch.setattr(drawing, "_colour", lambda name: (255, 255, 255))
    first, second = (draw_boxes(BLANK, [[50, 60, 250, 150]], [f"a {letter}"]) for letter in pair)
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("size", [(1, 1), (1000, 10), (10, 1000)])
def test_any_size(size):
    drawn = draw_boxes(Image.new("RGB", size), [[0, 0, *size]], ["two\nlines"])
    assert drawn.size == size and np.asarray(drawn).any()
