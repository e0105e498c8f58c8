"""Regions kept for reuse: on disk by image, in a model by shot, and on the device for episodes."""
