"""Traces a command's system calls, and keeps a command from having effects outside our folders."""

from mlinline.sandbox.boundary import Boundary
