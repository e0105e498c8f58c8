# HDA+CG+aug (Table 4.5).
model:
  class_path: fsodcg.stages.MetaTesting
  init_args:
    name: hda_cg_aug
    extractor:
      class_path: fsodcg.extractors.FasterRCNN
      init_args:
        checkpoint: lightning_logs/thesis/pretrain/last.ckpt
    method:
      class_path: fsodcg.methods.HDA
      init_args:
        copies: 5
        noise: 0.1
        dropout: 0.5
        solver:
          class_path: fsodcg.solvers.NewtonCG
          init_args:
            steps: 30
            cg_steps: 2
            rows: null
            search: false
            tolerance: 0
            damping: 0.4
            damping_decay: 0.9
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
