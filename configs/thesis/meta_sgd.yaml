# Meta-SGD, on the same episodes as tfa_cg_meta. It needs `make learn2learn`.
model:
  class_path: fsodcg.stages.MetaTraining
  init_args:
    name: meta_sgd
    extractor:
      class_path: fsodcg.extractors.FasterRCNN
      init_args:
        checkpoint: lightning_logs/thesis/pretrain/last.ckpt
    learner:
      class_path: fsodcg.meta.MetaSGD
      init_args:
        steps: 5
        inner_rate: 0.01
    episodes:
      count: 100
      shots: 1
      novel: 0.3333
      queries: 1
    held_out: 6
    bank_gb: 4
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
  max_epochs: 10
