"""Compiles modules under a policy, in this process's Clang, in workers or in a user's build."""

from mlinline.compile.flags import Flags, following
from mlinline.compile.pool import WorkerPool
from mlinline.compile.rollout import Rollout, Session
from mlinline.compile.server import CompileError, Compiler
