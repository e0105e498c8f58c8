model:
  class_path: fsodcg.stages.MetaTesting
data:
  name: uodd
  pool: ../shared/data/uodd/pool.json
  test: ../shared/data/uodd/test.json
  shot_files: ../shared/data/uodd/shots
  shots: [1, 5, 10]
  seeds: [0, 1, 2]
trainer:
  default_root_dir: lightning_logs/six_tasks
