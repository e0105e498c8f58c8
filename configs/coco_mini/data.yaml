# Give this after a file of configs/thesis/, to run that method on coco-mini and the default extractor.
# The base detector is a softmax and box head, fitted on the pool's base boxes. The shot files hold the novel classes;
# base shots are sampled from the pool.
model:
  init_args:
    extractor:
      class_path: fsodcg.extractors.OwlDino
    fit_base: true
    curves: false
data:
  name: coco-mini
  pool: ../shared/data/coco-mini/pool.json
  test: ../shared/data/coco-mini/test.json
  images: ../shared/data/coco-mini/images
  shot_files: ../shared/data/coco-mini/shots
  novel: coco
  shots: [1, 5]
  seeds: 3
trainer:
  default_root_dir: lightning_logs/coco_mini
