"""Hugging Face's Trainer, Lightning and Ultralytics under the real daemon. CI does not run it."""
