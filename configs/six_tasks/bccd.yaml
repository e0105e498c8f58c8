model:
  class_path: fsodcg.stages.MetaTesting
data:
  name: bccd
  pool: ../shared/data/bccd/pool.json
  test: ../shared/data/bccd/test.json
  shot_files: ../shared/data/bccd/shots
  shots: [1, 5, 10]
  seeds: [0, 1, 2]
trainer:
  default_root_dir: lightning_logs/six_tasks
