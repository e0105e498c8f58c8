# Give this after data.yaml, to meta-train on voc-mini. One of its three base classes is held out.
model:
  init_args:
    held_out: 1
    held_out_images: 50
    bank_shots: 50
