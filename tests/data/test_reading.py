import pytest

from fsodcg.data import read_dataset
from fsodcg.errors import InputError

CAT, DOG = ("cat", 50, 25, 150, 75), ("dog", 10, 10, 30, 40)


def said(dataset, *words):
    return any(all(word in problem for word in words) for problem in dataset.problems)


@pytest.mark.parametrize(
    ("labels", "written", "image", "decoy"),
    [
        ("train/_annotations.coco.json", "a.jpg", "train/a.jpg", "valid/a.jpg"),
        ("shots/1shot.json", "a.jpg", "images/a.jpg", "previews/a.jpg"),
        ("annotations/instances_val2017.json", "a.jpg", "val2017/a.jpg", "train2017/a.jpg"),
        ("annotations/instances_test.json", "a.jpg", "images/test/a.jpg", "images/train/a.jpg"),
        ("result.json", "..\\..\\upload\\4\\cb0618f6-a.jpg", "images/a.jpg", "images/b.jpg"),
        ("result.json", "/data/local-files/?d=my%20a.jpg", "images/my a.jpg", "images/a.jpg"),
        ("x.json", "C:\\Users\\me\\day\\A.JPG", "photos/day/a.jpg", "photos/night/a.jpg"),
        ("x.json", "a\u0308.jpg", "pics/ä.jpg", "pics/a.jpg"),
    ],
)
def test_coco_finds_its_image(files, labels, written, image, decoy):
    files.image(decoy)
    expected = files.image(image)
    assert read_dataset(files.coco(labels, {written: [CAT]})).samples[0].image == expected


@pytest.mark.parametrize(
    ("labels", "written", "image", "decoy"),
    [
        ("Annotations/a.xml", "", "JPEGImages/a.jpg", "SegmentationClass/a.png"),
        ("xmls/a.xml", "", "raw/a.JPG", "masks/a.png"),
        ("a.xml", "b.jpg", "a.jpg", "b.jpg"),
        ("a.xml", "a.png", "a.png", "a.jpg"),
        ("renamed.xml", "a.jpg", "a.jpg", "b.jpg"),
        ("a.jpg.xml", "", "a.jpg", "a.png"),
        ("v1.2.xml", "v1.2", "v1.2.jpg", "v1.jpg"),
    ],
)
def test_a_file_for_one_image_finds_it(files, labels, written, image, decoy):
    files.image(decoy)
    expected = files.image(image)
    files.voc(labels, [CAT], written)
    assert [sample.image for sample in read_dataset(files.root).samples] == [expected]


@pytest.mark.parametrize("images", [("a.jpg", "a.png"), ("day/a.jpg", "night/late/a.jpg")])
def test_two_images_that_match_are_refused(files, images):
    for image in images:
        files.image(image)
    with pytest.raises(InputError, match=r"a\.xml: 2 images match"):
        read_dataset(files.voc("a.xml", [CAT]))


def test_images_elsewhere_must_be_pointed_to(files, new_files):
    image, file = new_files().image("deep/a.jpg"), files.coco("x.json", {"a.jpg": [CAT]})
    with pytest.raises(InputError, match="--images"):
        read_dataset(file)
    assert read_dataset(file, image.parents[1]).samples[0].image == image


def test_without_inspection_no_image_is_opened_or_left_out(files):
    files.write("images/a.jpg", "not a picture")
    dataset = read_dataset(files.coco("x.json", {"a.jpg": [CAT], "absent.jpg": []}), inspect=False)
    assert [sample.size for sample in dataset.samples] == [(200, 100)] * 2


@pytest.mark.parametrize("layout", ["{split}/{kind}", "{kind}/{split}"])
def test_splits_keep_their_own_images(files, rows, layout):
    names = files.write("data.yaml", "names: [cat, dog]")
    for split, box in (("test", CAT), ("train", CAT), ("valid", DOG)):
        files.yolo(layout.format(split=split, kind="labels") + "/1.txt", [box], ["cat", "dog"])
    images = [files.image(layout.format(split=split, kind="images") + "/1.jpg") for split in ("train", "valid")]
    dataset = read_dataset(names)
    assert ([sample.image for sample in dataset.samples], rows(dataset)) == (images, [CAT, DOG])
    assert said(dataset, "left out", "test") and said(dataset, "several places")


def test_coco_splits_with_clashing_ids_are_merged(files, rows):
    for split, box in (("train", CAT), ("valid", DOG)):
        files.image(f"{split}/a.jpg")
        files.coco(f"{split}/_annotations.coco.json", {"a.jpg": [box]})
    dataset = read_dataset(files.root)
    assert rows(dataset) == [CAT, DOG]
    assert ([sample.id for sample in dataset.samples], dataset.categories) == ([1, 2], {"cat": 1, "dog": 2})


def test_an_image_labelled_twice(files, rows):
    files.image("a.jpg")
    files.coco("x.json", {"a.jpg": [CAT]})
    files.coco("y.json", {"a.jpg": [CAT]})
    assert rows(read_dataset(files.root)) == [CAT]
    files.coco("y.json", {"a.jpg": [DOG]})
    with pytest.raises(InputError, match=r"labelled differently by .*x\.json.*y\.json"):
        read_dataset(files.root)


def test_a_stale_name_does_not_take_another_files_image(files, rows):
    files.image("b.jpg")
    files.voc("a.xml", [DOG], "b.jpg")
    files.voc("b.xml", [CAT], "b.jpg")
    dataset = read_dataset(files.root)
    assert rows(dataset) == [CAT] and said(dataset, "left out", "a.xml")


def test_an_untidy_folder(files, rows):
    for name in ("voc", "yolo", "background", "unlabelled", "garbled"):
        files.image(f"{name}.jpg")
    for name in ("._voc.xml", "__MACOSX/voc.xml", ".ipynb_checkpoints/voc.xml", "broken.xml", "lost.xml", "voc.xml"):
        files.voc(name, [CAT])
    for name, text in {
        "voc.txt": "0 100 50 20 20",
        "classes.txt": "dog",
        "background.xml": "\n",
        "broken.jpg": "<html>",
        "garbled.txt": "a dog",
        "README.roboflow.txt": "Exported on May 3, 2021 1 2",
    }.items():
        files.write(name, text)
    files.yolo("yolo.txt", [DOG], ["dog"])
    dataset = read_dataset(files.root)
    assert [sample.image.stem for sample in dataset.samples] == ["voc", "yolo", "background"]
    assert rows(dataset) == [CAT, DOG]
    for name in ("unlabelled.jpg", "broken.jpg", "lost.xml", "voc.txt", "garbled.txt"):
        assert said(dataset, name)
    assert not said(dataset, "README") and not said(dataset, "MACOSX")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("VOCdevkit/VOC2007/ImageSets/Main/test.txt", "000002\n"),
        ("VOCdevkit/VOC2007/ImageSets/Main/cat_test.txt", "000001 -1\n000002  1\n"),
        ("vocsplit/seed1/box_1shot_cat_train.txt", "datasets/VOC2007/JPEGImages/000002.jpg\n"),
    ],
)
def test_a_list_selects_images_of_a_devkit(files, name, text):
    for id in ("000001", "000002"):
        files.image(f"VOCdevkit/VOC2007/JPEGImages/{id}.jpg")
        files.voc(f"VOCdevkit/VOC2007/Annotations/{id}.xml", [CAT])
    dataset = read_dataset(files.write(name, text))
    assert ([sample.image.stem for sample in dataset.samples], dataset.problems) == (["000002"], [])


def test_boxes_are_mended_or_dropped_and_each_is_named(files, rows):
    files.image("a.jpg")
    boxes = [("cat ", 150, 75, 50, 25), ("Cat", -2, 10, 203, 50), ("cat", 5, 5, 5, 9), ("cat", "nan", 1, 9, 9)]
    dataset = read_dataset(files.voc("a.xml", [*boxes, ("cat", 300, 5, 320, 9), ("", 1, 1, 9, 9)], size=(640, 480)))
    assert rows(dataset) == [CAT, ("Cat", 0, 10, 200, 50)]
    for number, what in enumerate(("swapped", "clipped", "no area", "not finite", "outside", "no class name"), 1):
        assert said(dataset, what, f"object {number}")
    assert said(dataset, '"Cat" and "cat"') and said(dataset, "'cat '") and said(dataset, "640×480", "200×100")


def test_boxes_belong_to_the_upright_image(files):
    files.image("a.jpg", orientation=6)
    dataset = read_dataset(files.voc("a.xml", [("cat", 10, 120, 90, 190)], size=(100, 200)))
    assert (dataset.samples[0].size, dataset.problems) == ((100, 200), [])
    assert said(read_dataset(files.voc("a.xml", [DOG])), "EXIF")
    with pytest.raises(InputError, match=r"a\.xml, object 1: .*EXIF"):
        read_dataset(files.voc("a.xml", [CAT]))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("x.zip", "PK", "unpack"),
        ("x.json", "[]", "no labels"),
        ("x.txt", "hello", "no labels"),
        ("x.csv", "", "COCO"),
        ("x.json", "", "empty"),
    ],
)
def test_what_is_no_data_set_is_refused(files, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read_dataset(files.write(name, text))
