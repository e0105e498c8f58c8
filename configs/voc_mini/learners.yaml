# Give this after data.yaml, to meta-train on voc-mini. One of its three base classes is held out, which leaves one
# pseudo-base and one pseudo-novel class. The gradients of such small episodes explode unless they are clipped.
model:
  init_args:
    held_out: 1
    held_out_images: 40
    bank_shots: 50
trainer:
  max_epochs: 5
  gradient_clip_val: 1
