# A Faster R-CNN small enough to train on a CPU, on voc-mini's base classes: car, cat and person.
# Where the CPU has bfloat16 instructions, `--trainer.precision bf16-mixed` is faster; elsewhere it is far slower.
seed_everything: 0
model:
  class_path: fsodcg.stages.BasePretraining
  init_args:
    architecture:
      backbone: timm/resnet18.a1_in1k
      strides: [16, 32]
      channels: 96
      head_width: 256
      anchor_scales: [2, 4]
      short_side: 256
      long_side: 384
      proposals: 150
      sampled_regions: 64
    frozen_stride: 16
    short_sides: [208, 224, 256]
    optimizer: adamw
    learning_rate: 6.0e-4
    weight_decay: 0.05
    warmup_steps: 100
data:
  name: voc-mini
  pool: ../shared/data/voc-mini/pool.json
  test: ../shared/data/voc-mini/test.json
  images: ../shared/data/voc-mini/images
  novel: [bus, train]
  batch_size: 4
  workers: 0
trainer:
  default_root_dir: lightning_logs/voc_mini
  max_epochs: 8
  check_val_every_n_epoch: 4
  num_sanity_val_steps: 0
