model:
  class_path: fsodcg.stages.MetaTesting
data:
  name: nwpu-vhr10
  pool: ../shared/data/nwpu-vhr10/pool.json
  test: ../shared/data/nwpu-vhr10/test.json
  shot_files: ../shared/data/nwpu-vhr10/shots
  shots: [1, 5, 10]
  seeds: [0, 1, 2]
trainer:
  default_root_dir: lightning_logs/six_tasks
