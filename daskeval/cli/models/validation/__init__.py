"""Bounds checks of stored models, whose indices native code would use unchecked."""
