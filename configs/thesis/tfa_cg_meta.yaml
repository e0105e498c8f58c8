# TFA+CG+meta (Table 4.3): `fsodcg fit` takes 1,000 episodes, and `fsodcg test --ckpt_path` tests the result.
# Six base classes are held out for validation, so an episode has 36 pseudo-base and 18 pseudo-novel classes.
# `--model.held_out 0` gives the thesis's 40 and 20, with no validation.
model:
  class_path: fsodcg.stages.MetaTraining
  init_args:
    name: tfa_cg_meta
    extractor:
      class_path: fsodcg.extractors.FasterRCNN
      init_args:
        checkpoint: lightning_logs/thesis/pretrain/last.ckpt
    learner:
      class_path: fsodcg.meta.ThesisLearner
      init_args:
        generator: true
        regulariser: true
        inner_steps: 5
        steps: 100
        rate: 0.01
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
