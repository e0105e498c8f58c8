# A tiny Faster R-CNN learns generated shapes from scratch, with no download.
seed_everything: 0
model:
  class_path: fsodcg.stages.BasePretraining
  init_args:
    architecture:
      backbone: timm/test_resnet
      strides: [8]
      channels: 32
      head_width: 128
      anchor_scales: [3.5]
      short_side: 96
      long_side: 96
      proposals: 40
      sampled_regions: 32
    pretrained: false
    frozen_stride: 0
    flip: false  # a wedge always points the same way
    optimizer: adamw
    learning_rate: 4.0e-3
    warmup_steps: 20
data:
  generated: 96
  batch_size: 4
trainer:
  default_root_dir: lightning_logs/quick
  max_epochs: 16
  check_val_every_n_epoch: 8
  num_sanity_val_steps: 0
  log_every_n_steps: 8
