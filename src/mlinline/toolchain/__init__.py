"""The compiler, the build tools and the native plugin."""

from mlinline.toolchain.context import Context
from mlinline.toolchain.llvm import Toolchain
