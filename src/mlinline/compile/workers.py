"""Chooses the pool."""

import contextlib

from mlinline.compile.cluster import ClusterPool
from mlinline.compile.local import LocalPool
from mlinline.compile.pool import WorkerPool
from mlinline.compile.server import Compiler
from mlinline.support import Limits
from mlinline.toolchain import Context


def start(
    context: Context, cluster: str | None = None, budget_s: float | None = None
) -> contextlib.closing[WorkerPool]:
    compiler = Compiler.of(context.toolchain, context.progress, Limits.chosen(budget_s))
    pool = ClusterPool(compiler, cluster) if cluster else LocalPool(compiler, context.jobs)
    return contextlib.closing(pool)
