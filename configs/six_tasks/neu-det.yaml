model:
  class_path: fsodcg.stages.MetaTesting
data:
  name: neu-det
  pool: ../shared/data/neu-det/pool.json
  test: ../shared/data/neu-det/test.json
  shot_files: ../shared/data/neu-det/shots
  shots: [1, 5, 10]
  seeds: [0, 1, 2]
trainer:
  default_root_dir: lightning_logs/six_tasks
