"""Images and their labels, from files or from memory. Nothing exported here imports torch."""

from fsodcg.data.dataset import Dataset, Sample
from fsodcg.data.images import load_image
from fsodcg.data.memory import from_memory
from fsodcg.data.outputs import find_images
from fsodcg.data.reading import read_dataset
from fsodcg.data.sampling import sample_shots
from fsodcg.data.video import is_video, read_frames
from fsodcg.data.writers import write_coco, write_yolo

__all__ = [
    "Dataset",
    "Sample",
    "find_images",
    "from_memory",
    "is_video",
    "load_image",
    "read_dataset",
    "read_frames",
    "sample_shots",
    "write_coco",
    "write_yolo",
]
