"""The noise perturbation test."""

from daskeval.checks.perturbation_test.check import CHECK, perturbation_test

__all__ = ["CHECK", "perturbation_test"]
