# Give this after a file of configs/thesis/, to run that stage on VOC's split 1. Meta-training and meta-testing also
# need `--model.extractor.checkpoint lightning_logs/voc1/pretrain/last.ckpt`.
data:
  name: voc1
  pool:
    - data/voc/VOC2007/ImageSets/Main/trainval.txt
    - data/voc/VOC2012/ImageSets/Main/trainval.txt
  test: data/voc/VOC2007/ImageSets/Main/test.txt
  images: null
  shot_files: data/voc/vocsplit
  novel: voc1
trainer:
  default_root_dir: lightning_logs/voc1
