from recipe_engine import post_process as expect

DEPS = ["infra", "llvm", "tensorflow", "recipe_engine/assertions"]


def RunSteps(api):
    defines = api.tensorflow.build_tflite(api.llvm.builder(api.infra.work_dir / "fuchsia", "abc"))
    api.assertions.assertEqual(len([name for name in defines if "_DIR:" in name]), 9)
    api.assertions.assertEqual(defines["LLVM_HAVE_TFLITE:BOOL"], "ON")


def GenTests(api):
    cpuinfo = "-Dcpuinfo_DIR:PATH=[START_DIR]/clang_ml_training/cpuinfo_install/share/cpuinfo"
    yield api.test(
        "libraries_find_each_other",
        api.post_check(expect.StepCommandContains, "ruy.configure", [cpuinfo]),
        api.post_check(expect.StepCommandContains, "tensorflow.configure", [cpuinfo]),
        api.post_check(
            expect.StepCommandContains, "tensorflow.configure", ["-DTFLITE_ENABLE_XNNPACK:BOOL=OFF"]
        ),
        api.post_process(expect.DropExpectation),
    )
