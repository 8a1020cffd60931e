"""Compiles a model ahead of time, into packages that LLVM's own build embeds."""
