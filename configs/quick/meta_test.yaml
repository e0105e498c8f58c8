# The default method on generated scenes: no download, and a few seconds.
model:
  class_path: fsodcg.stages.MetaTesting
  init_args:
    extractor:
      class_path: fsodcg.extractors.ColourBlobs
data:
  generated: 120
  shots: [1, 5]
  seeds: 3
trainer:
  default_root_dir: lightning_logs/quick
