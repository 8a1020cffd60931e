"""The LUCI project that runs clang_ml_training."""

pkg.declare(name = "@mlinline", lucicfg = "1.45.8")
pkg.entrypoint("main.star")
pkg.resources(["general.json"])
