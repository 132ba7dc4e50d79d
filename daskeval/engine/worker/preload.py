"""Imported at the start of the embedded cluster's processes, so that no task waits for imports."""

import gc
import logging

import pandas  # noqa: F401
import sklearn.compose
import sklearn.ensemble
import sklearn.impute
import sklearn.linear_model
import sklearn.pipeline  # noqa: F401

import daskeval.engine.worker.partition_tasks  # noqa: F401

# Only critical records reach the caller's terminal; `Client.get_worker_logs` still has the others.
logging.getLogger("distributed").propagate = False
for handler in logging.getLogger("distributed").handlers:
    handler.setLevel(logging.CRITICAL)
for logger_name in ("bokeh", "tornado", "tornado.application", "asyncio"):
    logging.getLogger(logger_name).setLevel(logging.CRITICAL)

# Later collections skip the modules' objects, and forked workers go on sharing their pages.
gc.freeze()
