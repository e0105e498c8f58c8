"""A clock that other work on the machine disturbs as little as possible."""

import time

import torch
from common import now


def clock_for(device):
    """CPU time for a single thread, and otherwise the wall's."""
    return time.process_time if device == "cpu" and torch.get_num_threads() == 1 else now
