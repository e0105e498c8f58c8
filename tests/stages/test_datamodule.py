"""Splits, shots and TFA's published shot files."""

import json
import shutil

import pytest
from PIL import Image

from fsodcg.data.splits import COCO_CLASSES, NOVEL_CLASSES
from fsodcg.errors import InputError
from fsodcg.stages import FewShotDataModule

CATEGORIES = [{"id": 1, "name": "person"}, {"id": 10, "name": "traffic light"}]
BOXES = {
    1: [(1, [1, 1, 8, 8]), (1, [20, 1, 8, 8]), (10, [1, 20, 5, 9])],
    2: [(10, [4, 4, 6, 6])],
    3: [(1, [2, 2, 9, 9])],
}


def picture(path, shade):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (40, 40), (shade, 0, 0)).save(path)


def coco_file(path, images, category=None):
    boxes = [(image, kind, box) for image in images for kind, box in BOXES[image] if category in (None, kind)]
    content = {
        "images": [{"id": n, "file_name": f"COCO_train2014_{n:012}.jpg", "width": 40, "height": 40} for n in images],
        "annotations": [
            {"id": n, "image_id": image, "category_id": kind, "bbox": box}
            for n, (image, kind, box) in enumerate(boxes, 1)
        ],
        "categories": CATEGORIES,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return str(path)


@pytest.fixture
def coco(tmp_path):
    """TFA's layout, with shots at K=2 for seeds 0 and 1."""
    for image in BOXES:
        picture(tmp_path / f"trainval2014/COCO_train2014_{image:012}.jpg", 60 * image)
    split = tmp_path / "cocosplit"
    for folder, lights in ((split, [1, 2]), (split / "seed1", [2])):
        coco_file(folder / "full_box_2shot_person_trainval.json", [1], 1)
        coco_file(folder / "full_box_2shot_traffic light_trainval.json", lights, 10)
    return {
        "pool": coco_file(split / "datasplit/trainvalno5k.json", [1, 2]),
        "test": coco_file(split / "datasplit/5k.json", [3]),
        "images": str(tmp_path / "trainval2014"),
        "shot_files": str(split),
        "novel": ["person"],
    }


def test_cocos_novel_classes_are_those_of_the_published_ids():
    ids = [n for n in range(1, 91) if n not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
    novel = [*range(1, 8), 9, *range(16, 22), 44, 62, 63, 64, 67, 72]
    assert [number for number, name in zip(ids, COCO_CLASSES, strict=True) if name in NOVEL_CLASSES["coco"]] == novel


def test_tfas_coco_files_are_joined_by_image(coco):
    data = FewShotDataModule(**coco)
    assert data.support(2, 0).counts() == {"person": 2}
    first, second = data.support(2, 0, with_base=True).samples
    assert (first.labels, second.labels) == (("person", "person", "traffic light"), ("traffic light",))
    assert first.boxes.tolist() == [[1, 1, 9, 9], [20, 1, 28, 9], [1, 20, 6, 29]]
    assert data.support(2, 1, with_base=True).counts() == {"person": 2, "traffic light": 1}


def test_missing_files_get_their_remedy(coco, tmp_path):
    with pytest.raises(InputError, match=r"no shots for K=5.*data/README\.md"):
        FewShotDataModule(**coco).support(5, 0)
    (tmp_path / "cocosplit/full_box_2shot_person_trainval.json").unlink()
    with pytest.raises(InputError, match=r"person_trainval\.json is missing.*data/README\.md"):
        FewShotDataModule(**coco).support(2, 0, with_base=True)
    with pytest.raises(InputError, match=r"nowhere\.json is missing.*data/README\.md"):
        FewShotDataModule(**coco | {"pool": "nowhere.json"}).support(2, 0)
    with pytest.raises(InputError, match="'bicycle' has no box"):
        FewShotDataModule(**coco | {"novel": "coco"}).support(2, 0)


def test_own_shots_are_k_boxes_a_class_and_a_short_class_is_named(coco):
    data = FewShotDataModule(**coco | {"shot_files": None})
    assert data.support(1, 0, with_base=True).counts() == {"person": 1, "traffic light": 1}
    short = data.support(3, 0)
    assert short.counts() == {"person": 2}
    assert any('"person" has only 2' in problem for problem in short.problems)


def test_a_test_image_is_refused_under_any_name(coco, tmp_path):
    shutil.copy(*(tmp_path / f"trainval2014/COCO_train2014_{image:012}.jpg" for image in (1, 3)))
    for use in (lambda data: data.support(2, 0), lambda data: data.base_pool):
        with pytest.raises(InputError, match="also the test image"):
            use(FewShotDataModule(**coco))


def test_tfas_voc_files_name_images_of_both_years_and_lose_their_surplus(tmp_path):
    box = "<bndbox><xmin>{0}</xmin><ymin>2</ymin><xmax>{1}</xmax><ymax>20</ymax></bndbox>"
    images = [
        ("VOC2007", "trainval", "000005", ["bird", "cat", "bird"]),
        ("VOC2007", "trainval", "000007", ["bird"]),
        ("VOC2007", "test", "000001", ["bird"]),
        ("VOC2012", "trainval", "2008_000008", ["bird", "bird"]),
    ]
    for shade, (year, split, stem, names) in enumerate(images):
        picture(tmp_path / year / f"JPEGImages/{stem}.jpg", 60 * shade)
        objects = "".join(
            f"<object><name>{n}</name>{box.format(10 * at, 10 * at + 8)}</object>" for at, n in enumerate(names)
        )
        for folder in ("Annotations", "ImageSets/Main"):
            (tmp_path / year / folder).mkdir(parents=True, exist_ok=True)
        (tmp_path / year / f"Annotations/{stem}.xml").write_text(f"<annotation>{objects}</annotation>")
        with (tmp_path / year / f"ImageSets/Main/{split}.txt").open("a") as listing:
            listing.write(f"{stem}\n")
    shots = tmp_path / "vocsplit/box_3shot_bird_train.txt"
    shots.parent.mkdir()
    shots.write_text("/home/x/VOC2007/JPEGImages/000005.jpg\n/home/x/VOC2012/JPEGImages/2008_000008.jpg\n")
    data = FewShotDataModule(
        pool=[str(tmp_path / year / "ImageSets/Main/trainval.txt") for year in ("VOC2007", "VOC2012")],
        test=str(tmp_path / "VOC2007/ImageSets/Main/test.txt"),
        novel=["bird"],
        shot_files=str(shots.parent),
    )
    support = data.support(3, 0)
    assert support.counts() == {"bird": 3}
    assert {sample.image.stem for sample in support.samples} == {"000005", "2008_000008"}
    shots.write_text("JPEGImages/2009_000001.jpg\n")
    with pytest.raises(InputError, match="2009_000001, which is not in the pool"):
        data.support(3, 0)
