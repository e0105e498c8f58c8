# TFA as published (Table 4.1). `--model.method.cosine false` gives its plain head.
model:
  class_path: fsodcg.stages.MetaTesting
  init_args:
    name: tfa_sgd
    extractor:
      class_path: fsodcg.extractors.FasterRCNN
      init_args:
        checkpoint: lightning_logs/thesis/pretrain/last.ckpt
    method:
      class_path: fsodcg.methods.TwoPhaseTFA
      init_args:
        cosine: true
        first_rate: 0.01
        first_steps: {1: 500, 2: 1500, 3: 1500, 5: 1500, 10: 2000}
        solver:
          class_path: fsodcg.solvers.SGD
          init_args:
            steps: 16000  # for each shot of a class
            rate: 0.001
            momentum: 0.9
            decay: 1.0e-4
            batch: 16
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
