"""Images and their labels, from files or from memory. Nothing exported here imports torch."""

from fsodcg.data.dataset import Dataset, Sample
from fsodcg.data.images import load_image
from fsodcg.data.memory import from_memory
from fsodcg.data.reading import read_dataset
from fsodcg.data.sampling import sample_shots

__all__ = ["Dataset", "Sample", "from_memory", "load_image", "read_dataset", "sample_shots"]
