"""`python -m fsodcg.meta.shipping CHECKPOINT` makes a checkpoint's prior the default of `teach`."""

import sys

from fsodcg.extractors import OwlDino
from fsodcg.meta.saving import load_learner

if __name__ == "__main__":
    extractor = OwlDino()
    load_learner(sys.argv[1], extractor).prior().ship(extractor)  # type: ignore[operator]
