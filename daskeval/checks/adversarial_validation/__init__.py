"""Adversarial validation."""

from daskeval.checks.adversarial_validation.check import CHECK, adversarial_validation

__all__ = ["CHECK", "adversarial_validation"]
