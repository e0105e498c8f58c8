import av
import numpy as np
import pytest

from fsodcg.data import find_images, from_memory, read_dataset, read_frames, write_coco, write_yolo
from fsodcg.errors import InputError


def test_each_image_gets_its_own_output(files):
    names = ("x/p/a.jpg", "x/p/a.png", "x/p/A.bmp", "x/p/a-2.jpg", "x/p/deep/a.jpg", "y/p/a.jpg", "a.jpg")
    images = [files.image(name) for name in names]
    files.write("x/p/._a.jpg", "")
    found = find_images([files.root / "x/p", files.root / "y/p", images[-1], images[0]])
    assert sorted(image for image, _ in found) == sorted(images)
    assert len({str(name.with_suffix(".txt")).lower() for _, name in found}) == len(images)
    assert not any(name.is_absolute() or ".." in name.parts for _, name in found)


@pytest.mark.parametrize(("write", "name"), [(write_coco, "out.json"), (write_yolo, "out")])
def test_what_is_written_reads_back(files, new_files, rows, write, name):
    images = [
        files.image("x/a.jpg"),
        files.image("y/a.jpg", orientation=6),
        files.image("classes.png"),
        np.ones((60, 70)),
    ]
    dataset = from_memory((image, [[index, 2.5, 40, 50]], f"类 {index}") for index, image in enumerate(images))
    target = new_files().root / name
    write(dataset, target)
    again = read_dataset(target)
    assert (sorted(rows(again)), again.problems) == (rows(dataset), [])
    assert {s.labels: s.size for s in again.samples} == {s.labels: s.size for s in dataset.samples}


def test_writers_leave_inputs_and_other_labels_alone(files, new_files):
    image, other = files.image("images/a.jpg"), new_files().write("labels/b.txt", "0 .5 .5 .5 .5")
    dataset = from_memory([(image, [[1, 2, 30, 40]], "cat")])
    for write, target in ((write_coco, image), (write_yolo, files.root), (write_yolo, other.parents[1])):
        with pytest.raises(InputError, match="choose"):
            write(dataset, target)


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_video_frames_are_upright(tmp_path, degrees):
    pixels = np.zeros((32, 64, 3), np.uint8)
    pixels[:16, :16] = 255
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("mpeg4", rate=10, width=64, height=32)
        stream.set_display_rotation(degrees)
        for frame in [*(av.VideoFrame.from_ndarray(pixels, "rgb24") for _ in range(3)), None]:
            container.mux(stream.encode(frame))
    frames = list(read_frames(tmp_path / "a.mp4"))
    assert len(frames) == 3
    assert np.abs(np.asarray(frames[0], float) - np.rot90(pixels, degrees // 90)).mean() < 5


def test_an_unreadable_video_is_named(files):
    with pytest.raises(InputError, match=r"a\.mp4: the video cannot be read"):
        list(read_frames(files.write("a.mp4", "not a video")))
