# The method of `fsodcg teach`, on the same detector as the published ones. It adds regions and features of its own.
model:
  class_path: fsodcg.stages.MetaTesting
  init_args:
    name: default
    extractor:
      class_path: fsodcg.extractors.OpenFasterRCNN
      init_args:
        checkpoint: lightning_logs/thesis/pretrain/last.ckpt
data:
  name: coco
  pool: data/coco/cocosplit/datasplit/trainvalno5k.json
  test: data/coco/cocosplit/datasplit/5k.json
  images: data/coco/trainval2014
  shot_files: data/coco/cocosplit
  novel: coco
  shots: [1, 2, 3, 5, 10]
  seeds: 10
trainer:
  default_root_dir: lightning_logs/thesis
