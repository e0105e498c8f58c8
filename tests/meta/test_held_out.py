import pytest

from fsodcg.data import Dataset
from fsodcg.errors import InputError
from fsodcg.meta.held_out import hold_out


@pytest.mark.parametrize(("classes", "count"), [(2, 2), (0.5, 3), (0.01, 1), (["disc_1"], 1)])
def test_training_sees_neither_the_classes_nor_the_images(scenes, classes, count):
    pool = scenes[0]
    split = hold_out(pool.samples, classes, images=9)
    assert len(split.classes) == count
    assert 0 < len(split.scored) <= 9
    assert sorted(sample.id for sample in split.training + split.scored) == [sample.id for sample in pool.samples]
    assert sorted(Dataset(split.training, {}).counts()) == split.trained == sorted({*pool.counts()} - {*split.classes})
    assert {*split.classes} <= {*Dataset(split.scored, {}).counts()} & {*split.pool.counts()}


@pytest.mark.parametrize(("classes", "message"), [(6, "nothing to train on"), (["cow"], "'cow' is no base class")])
def test_impossible_splits_are_refused(scenes, classes, message):
    with pytest.raises(InputError, match=message):
        hold_out(scenes[0].samples, classes, 9)
