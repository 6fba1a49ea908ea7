"""The learner of every torch model: one trainer, by epochs of AdamW."""
