"""The part that all detectors from other libraries share: their own detections travel with the regions, untouched."""

from collections.abc import Mapping, Sequence

from torch import Tensor

from fsodcg.errors import InputError
from fsodcg.extractors.extractor import Extractor
from fsodcg.extractors.torchvision_models import known
from fsodcg.structures import Detections, Regions

_PARTS = ("boxes", "scores", "labels")


class RecordedDetector(Extractor):
    """`extract` puts what `record` returns into the regions' maps, and `detect` reads it back."""

    labels: Sequence[str]  # the name of each of the library's label numbers

    @property
    def classes(self) -> Sequence[str]:
        return known(self.labels)

    @staticmethod
    def record(found: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {part: found[part] for part in _PARTS}

    def detect(self, regions: Regions) -> Detections:
        boxes, scores, labels = (regions.maps[part] for part in _PARTS)
        if (labels >= len(self.labels)).any():
            raise InputError(f"the detector gave label {int(labels.max())}, which has no name; name all its classes")
        return Detections.of(boxes, scores, labels, self.labels, novel=False)
