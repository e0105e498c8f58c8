# The thesis's generator and λ on generated scenes, with no download. With only two Newton steps, a good start shows.
model:
  class_path: fsodcg.stages.MetaTraining
  init_args:
    name: meta_train
    extractor:
      class_path: fsodcg.extractors.ColourBlobs
    learner:
      class_path: fsodcg.meta.ThesisLearner
      init_args:
        inner_steps: 2
        steps: 2
        damping: 10
        rate: 0.1
    episodes:
      count: 50
    held_out: 2
data:
  generated: 120
  shots: [1, 5]
  seeds: 3
trainer:
  default_root_dir: lightning_logs/quick
  max_epochs: 3
  gradient_clip_val: 1
