# Meta-trains the prior that ships with the default method, on coco-mini's base classes and pool. `make prior` runs it.
model:
  class_path: fsodcg.stages.MetaTraining
  init_args:
    name: prior
    learner:
      class_path: fsodcg.meta.PriorLearner
    episodes:
      count: 200
      shots: [1, 1, 1, 1, 2, 5]
      ways: [2, 3, 5]
      queries: 4
    bank_shots: 30
    held_out: 10
    held_out_images: 40
    validation_seeds: 1
data:
  name: coco-mini
  pool: ../shared/data/coco-mini/pool.json
  test: ../shared/data/coco-mini/test.json
  shot_files: ../shared/data/coco-mini/shots
  novel: coco
  shots: [1, 5]
  seeds: 3
trainer:
  max_epochs: 3
  gradient_clip_val: 5
