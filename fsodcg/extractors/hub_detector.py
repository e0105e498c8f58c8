"""A Hugging Face object detector as an extractor, run with its own pre- and post-processing."""

import json
from functools import cached_property
from typing import Any

import torch
from PIL import Image

from fsodcg.boxes import clip, from_centres
from fsodcg.errors import InputError
from fsodcg.extractors.recorded import RecordedDetector
from fsodcg.extractors.weights import file_revision, locate
from fsodcg.structures import Regions

LOWEST_SCORE = 0.05


class HubDetector(RecordedDetector):
    """The regions are the model's queries, each with its box and its last hidden state.

    Args:
        model: The name or folder of a model for `AutoModelForObjectDetection`, such as `facebook/detr-resnet-50`.
        revision: Refuse any weights but those of this commit or hash.
    """

    def __init__(self, model: str, revision: str | None = None) -> None:
        self._folder, self._name, self._revision = locate(model, revision, "--base")
        # Unlike the weights of a folder, these have no revision; yet they set the image's size and much else.
        self._configuration = file_revision(*sorted(self._folder.glob("*.json")))
        try:
            config = json.loads((self._folder / "config.json").read_bytes())
            names = {int(index): str(name) for index, name in config["id2label"].items()}
            detects = config["architectures"][0].endswith("ForObjectDetection")
        except (ValueError, LookupError, TypeError, AttributeError):
            detects = False
        if not (detects and names):
            raise InputError(
                f"{model} is no object detector with named classes; give one such as facebook/detr-resnet-50"
            )
        self.labels = [names.get(index, "N/A") for index in range(len(names))]

    @cached_property
    def network(self) -> Any:
        from transformers import AutoModelForObjectDetection

        network, report = self._load(
            AutoModelForObjectDetection, dtype=torch.float32, output_loading_info=True, ignore_mismatched_sizes=True
        )
        # transformers has filled these with random numbers.
        if unfilled := [*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]:
            raise InputError(f"{self._name} lacks weights that fit {min(unfilled)}; save the whole model again")
        return network.eval().to(self.device)

    @cached_property
    def processor(self) -> Any:
        from transformers import AutoImageProcessor

        return self._load(AutoImageProcessor)

    def _load(self, kind: Any, **options: Any) -> Any:
        from transformers.utils import logging

        verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            return kind.from_pretrained(self._folder, trust_remote_code=False, **options)
        except Exception as error:  # transformers, safetensors and JSON each have errors of their own
            cause = str(error).strip().partition("\n")[0][:160]
            raise InputError(f"cannot load {self._name} ({cause}); save the model and its processor again") from error
        finally:
            logging.set_verbosity(verbosity)
            if bars:
                logging.enable_progress_bar()

    def settings(self) -> dict[str, Any]:
        return {"model": self._name, "revision": self._revision}

    def identity(self) -> dict[str, Any]:
        return {"revision": self._revision, "configuration": self._configuration}

    @torch.no_grad()
    def extract(self, image: Image.Image) -> Regions:
        outputs = self.network(**self.processor(images=image, return_tensors="pt").to(self.device))
        (found,) = self.processor.post_process_object_detection(
            outputs, threshold=LOWEST_SCORE, target_sizes=[image.size[::-1]]
        )
        centre, size = outputs.pred_boxes[0].chunk(2, dim=1)
        boxes = clip(from_centres(centre, size) * centre.new_tensor(image.size * 2), image.size)
        features = outputs.last_hidden_state[0, -len(boxes) :]  # YOLOS puts its patches before its queries
        return Regions(boxes, features.contiguous(), image.size, self.record(found))
