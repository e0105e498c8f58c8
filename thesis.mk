# The thesis's experiments at a size that a CPU can run. docs/thesis.md and docs/meta-training.md explain them.
BIN ?= .venv/bin
INSTALLED ?=

METHODS ?= base tfa_sgd tfa_cg hda_cg hda_cg_aug default
LEARNERS ?= tfa_cg_meta metadet maml meta_sgd
VOC_MINI := lightning_logs/voc_mini
VOC_MINI_BASE := $(VOC_MINI)/pretrain/last.ckpt

.PHONY: voc-mini voc-mini-learners coco-mini learn2learn

# A method's own overlay, where it has one, comes after the one for the data.
configs = --config configs/thesis/$(2).yaml --config configs/$(1)/data.yaml \
	$(addprefix --config ,$(wildcard configs/$(1)/$(2).yaml))

define meta_test
$(BIN)/fsodcg test $(call configs,$(1),$(2))

endef

$(VOC_MINI_BASE): | $(INSTALLED)
	$(BIN)/fsodcg fit --config configs/voc_mini/pretrain.yaml

voc-mini: $(VOC_MINI_BASE) ## Pretrain a small Faster R-CNN, and test every method on it
	$(foreach method,$(METHODS),$(call meta_test,voc_mini,$(method)))

voc-mini-learners: $(VOC_MINI_BASE) learn2learn ## Meta-train and test every learner on that detector
	$(BIN)/python benchmarks/learners.py $(LEARNERS)

coco-mini: $(INSTALLED) ## Test every method on COCO's 60/20 split, with the default extractor
	$(foreach method,$(METHODS),$(call meta_test,coco_mini,$(method)))

# Its published C files predate Python 3.11, so Cython writes them again. Of its requirements, only gym and requests
# are needed to import it.
learn2learn: $(INSTALLED) ## Install learn2learn, for MAML and Meta-SGD; needs a C compiler
	@$(BIN)/pip show --quiet learn2learn 2>/dev/null || ( \
		set -ex; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
		$(BIN)/pip install --quiet 'cython>=3,<4' setuptools wheel gym==0.26.2 requests; \
		$(BIN)/pip download --quiet --no-deps --no-build-isolation --no-binary learn2learn -d "$$work" learn2learn==0.2.0; \
		tar -xzf "$$work"/learn2learn-0.2.0.tar.gz -C "$$work"; \
		$(BIN)/cython -3 "$$work"/learn2learn-0.2.0/learn2learn/data/*.pyx; \
		CFLAGS=-O0 $(BIN)/pip install --quiet --no-deps --no-build-isolation "$$work"/learn2learn-0.2.0 )
