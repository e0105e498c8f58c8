# TFA's base detector: Faster R-CNN with ResNet-101 and FPN on COCO's 60 base classes.
# The schedule is for 16 images a step: 8 GPUs with 2 each. On N GPUs, set `--data.batch_size` to 16 / N.
seed_everything: 0
model:
  class_path: fsodcg.stages.BasePretraining
  init_args:
    architecture:
      backbone: torchvision/resnet101
      short_side: 800
      long_side: 1333
    frozen_stride: 4
    short_sides: [640, 672, 704, 736, 768, 800]
    optimizer: sgd
    learning_rate: 0.02
    weight_decay: 1.0e-4
    warmup_steps: 1000
    milestones: [85000, 100000]
data:
  name: coco
  pool: data/coco/cocosplit/datasplit/trainvalno5k.json
  test: data/coco/cocosplit/datasplit/5k.json
  images: data/coco/trainval2014
  novel: coco
  batch_size: 2
  workers: 4
trainer:
  default_root_dir: lightning_logs/thesis
  max_steps: 110000
  max_epochs: -1
  val_check_interval: 10000
  check_val_every_n_epoch: null
  precision: 16-mixed
