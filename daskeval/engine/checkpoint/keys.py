"""Checkpoint keys: a hash of a replicate's node key and of the environment, and a generation.

A node key covers the node's function and arguments, and through `Session.create_key` the content
of its data and models.
"""

from typing import Any

from daskeval.engine.checkpoint.store import GENERATION_SEPARATOR
from daskeval.engine.graph.nodes import compute_key
from daskeval.engine.serialization.hashing import get_package_versions
from daskeval.engine.serialization.module_origin import hash_package_source

_SALT_PACKAGES = ("daskeval", "numpy", "pandas", "scipy", "sklearn")


def compute_salt(sklearn_config: dict[str, Any]) -> str:
    """Hash what affects a replicate but is in no node."""
    environment_hash = compute_key(get_package_versions(_SALT_PACKAGES), sklearn_config)
    return compute_key(environment_hash, hash_package_source("daskeval"))


def compute_entry_key(salt: str, node_key: str, generation: str = "") -> str:
    """Without `generation`, return the key that `Checkpoint.load` takes."""
    key = compute_key(salt, node_key)
    return f"{key}{GENERATION_SEPARATOR}{generation}" if generation else key
