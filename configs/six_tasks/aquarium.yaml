model:
  class_path: fsodcg.stages.MetaTesting
data:
  name: aquarium
  pool: ../shared/data/aquarium/pool.json
  test: ../shared/data/aquarium/test.json
  shot_files: ../shared/data/aquarium/shots
  shots: [1, 5, 10]
  seeds: [0, 1, 2]
trainer:
  default_root_dir: lightning_logs/six_tasks
