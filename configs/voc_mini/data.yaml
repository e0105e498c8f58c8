# Give this after a file of configs/thesis/, to run that method on voc-mini and the detector of pretrain.yaml.
model:
  init_args:
    extractor:
      init_args:
        checkpoint: lightning_logs/voc_mini/pretrain/last.ckpt
data:
  name: voc-mini
  pool: ../shared/data/voc-mini/pool.json
  test: ../shared/data/voc-mini/test.json
  images: ../shared/data/voc-mini/images
  shot_files: null
  novel: [bus, train]
  shots: [1, 5, 10]
  seeds: 3
trainer:
  default_root_dir: lightning_logs/voc_mini
