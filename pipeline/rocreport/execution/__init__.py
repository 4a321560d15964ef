"""Executors, which hold chunks and run functions on them: in this process, or on a Dask cluster."""

from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec

from rocreport.config.model import Engine
from rocreport.errors import RocreportError
from rocreport.execution.base import Executor, ResultHandle
from rocreport.execution.local import LocalExecutor
lazy from rocreport.execution.dask import open_dask_executor

__all__ = ["Executor", "LocalExecutor", "ResultHandle", "open_executor"]


def open_executor(engine: Engine) -> AbstractContextManager[Executor]:
    if engine.dask is None:
        return nullcontext(LocalExecutor(engine.memory_limit))
    if find_spec("distributed") is None:
        raise RocreportError("`engine.dask` needs Dask. Install it with: pip install 'dask[distributed]'")
    return open_dask_executor(engine.dask, engine.memory_limit)
