import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from fsodcg import InputError
from fsodcg.bank.cache import RegionCache
from fsodcg.bank.records import Records
from fsodcg.bank.scene import Scene, stream
from fsodcg.extractors import ColourBlobs


class Counting(ColourBlobs):
    calls = 0

    def extract(self, image):
        self.calls += 1
        return super().extract(image)


@pytest.fixture
def photo(scenes, tmp_path):
    scenes[0].samples[0].image.save(tmp_path / "photo.bmp")
    return tmp_path / "photo.bmp"


def boxes(photo, extractor, cache):
    return Scene(photo, cache).view(extractor).regions.boxes.tolist()


def test_an_image_is_extracted_once_whatever_its_name(photo):
    extractor, cache = Counting(), RegionCache()
    assert boxes(photo, extractor, cache) == boxes(photo.rename(photo.with_name("moved.bmp")), extractor, cache)
    assert extractor.calls == 1
    assert str(cache.folder).startswith(os.environ["XDG_CACHE_HOME"])


def test_other_settings_and_tiles_have_entries_of_their_own(photo):
    cache, other = RegionCache(), Counting(["blue"])
    boxes(photo, Counting(), cache)
    boxes(photo, other, cache)
    Scene(photo, cache).view(other, (0, 0, 48, 48))
    assert other.calls == 2


def test_an_edited_image_is_not_served_stale(photo, scenes):
    extractor, cache, status = Counting(), RegionCache(), photo.stat()
    before = boxes(photo, extractor, cache)
    scenes[0].samples[1].image.save(photo)  # the same length, and below the same date
    os.utime(photo, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert boxes(photo, extractor, cache) == boxes(photo, extractor, None) != before


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-9], lambda old: old[:-9] + b"123456789"])
def test_a_damaged_entry_is_rebuilt(photo, damage):
    extractor, cache = Counting(), RegionCache()
    before = boxes(photo, extractor, cache)
    (entry,) = cache.folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert boxes(photo, extractor, cache) == boxes(photo, extractor, cache) == before
    assert extractor.calls == 2


def test_the_cap_holds_and_drops_the_least_recently_used(tmp_path):
    cache = RegionCache(tmp_path, limit=50_000)
    for number in range(40):
        cache.put(str(number), {"values": torch.zeros(1000)})
        os.utime(tmp_path / f"{number}.regions", (number, number))
        assert cache.get("0")
        assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= 50_000
    assert "39" in cache
    assert "1" not in cache


def test_a_cache_that_cannot_be_written_does_not_stop_the_work(photo):
    assert boxes(photo, Counting(), RegionCache(photo / "not a folder"))


def test_writers_that_share_a_folder_read_only_whole_entries(tmp_path):
    def work(_):
        cache, hits = RegionCache(tmp_path, limit=30_000), 0
        for number in list(range(12)) * 10:
            cache.put(str(number), {"values": torch.full((1000,), number)})
            if found := cache.get(str(number)):
                assert (found["values"] == number).all()
                hits += 1
        return hits

    with ThreadPoolExecutor(3) as workers:
        assert all(workers.map(work, range(3)))


def test_a_stream_goes_past_an_unreadable_image(photo):
    extractor = Counting()
    missing, good = stream([photo.with_name("missing.png"), photo], extractor, RegionCache())
    with pytest.raises(InputError, match=r"missing\.png"):
        missing.view(extractor)
    assert len(good.view(extractor).rows)


def test_records_keep_each_feature_to_half_a_step():
    features = torch.randn(20, 3, generator=torch.Generator().manual_seed(0)) * torch.tensor([1e-3, 0, 1e3]) + 5
    error = (Records.of(features, torch.zeros(20, 4), torch.ones(20)).features()[0] - features).abs()
    assert (error <= (features.amax(0) - features.amin(0)) / 510 + 1e-6 * features.abs()).all()
