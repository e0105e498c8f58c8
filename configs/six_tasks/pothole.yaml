model:
  class_path: fsodcg.stages.MetaTesting
data:
  name: pothole
  pool: ../shared/data/pothole/pool.json
  test: ../shared/data/pothole/test.json
  shot_files: ../shared/data/pothole/shots
  shots: [1, 5, 10]
  seeds: [0, 1, 2]
trainer:
  default_root_dir: lightning_logs/six_tasks
