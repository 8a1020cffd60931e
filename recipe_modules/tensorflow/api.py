from typing import Any

from PB.recipe_modules.mlinline.tensorflow.properties import InputProperties
from recipe_engine import recipe_api
from recipe_engine.config_types import Path

from . import tflite

# Importing TensorFlow takes seconds, and finding it does not.
_LOCATE = (
    "from importlib.util import find_spec as f; print(*f('tensorflow').submodule_search_locations)"
)
_RUNTIME_FOLDERS = ("include", "xla_aot_runtime_src")


class TensorflowApi(recipe_api.RecipeApi):
    def __init__(self, props: InputProperties, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._own_python = props.python

    @property
    def vpython_spec(self) -> Path:
        """A vpython spec whose environment has TensorFlow."""
        return self.resource("tensorflow.vpython3")

    def build_tflite(self, builder: Any) -> dict[str, Any]:
        """Builds TFLite with an `llvm.builder`. Returns the defines that give it to LLVM."""
        found: dict[str, tuple[str, Path]] = {}
        sources = {}
        for library in tflite.LIBRARIES:
            defines: dict[str, Any] = dict(found[name] for name in library.needs)
            defines |= {f"{option}:BOOL": "ON" for option in library.on}
            defines |= {f"{option}:BOOL": "OFF" for option in library.off}
            for name in library.sources:
                with self.m.step.nest(name):
                    defines[f"{name.upper()}_SOURCE_DIR:PATH"] = builder.source(name)
            sources[library.name], prefix = builder.library(library.name, defines, library.subdir)
            found[library.name] = f"{library.package}_DIR:PATH", prefix / library.config_dir
        return dict(found.values()) | {
            "TENSORFLOW_SRC_DIR:PATH": sources["tensorflow"],
            "LLVM_HAVE_TFLITE:BOOL": "ON",
        }

    def aot_compile(
        self, saved_model: Path | str, out_dir: Path, triple: str, *, image: str = ""
    ) -> None:
        """Compiles a SavedModel with XLA, to InlinerSizeModel.h and .o in `out_dir`.

        With `image` it runs in that container, and both paths must be in the work folder.
        """
        self.m.file.ensure_directory("ensure dir", out_dir)
        name = "aot compile model"
        args = [
            "aot_compile_cpu",
            "--multithreading=false",
            f"--dir={saved_model}",
            "--tag_set=serve",
            "--signature_def_key=action",
            f"--output_prefix={out_dir / 'InlinerSizeModel'}",
            "--cpp_class=llvm::InlinerSizeModel",
            f"--target_triple={triple}",
        ]
        if image:
            work_dir = self.m.infra.work_dir
            cmd = ["python3", "/usr/local/bin/saved_model_cli", *args]
            self.m.docker.run(name, image, cmd, mounts=[(work_dir, work_dir)])
        else:
            self.m.step(
                name, [*self._python, "-m", "tensorflow.python.tools.saved_model_cli", *args]
            )

    def copy_runtime(self, destination: Path, *, image: str = "") -> None:
        """Fills `destination` with the headers and sources that TENSORFLOW_AOT_PATH must hold."""
        example = self.test_api.PACKAGE_DIR
        if image:
            with self.m.docker.create(image, ["python3", "-c", _LOCATE]) as container:
                package = self.m.docker.start(container, test_stdout=example).strip()
                sources = [f"{package}/{folder}" for folder in _RUNTIME_FOLDERS]
                self.m.docker.copy(container, sources, destination)
            return
        package = self.m.step(
            "locate tensorflow",
            [*self._python, "-c", _LOCATE],
            stdout=self.m.raw_io.output_text(),
            step_test_data=self.test_api.located,
        ).stdout.strip()
        for folder in _RUNTIME_FOLDERS:
            self.m.file.copytree(f"copy {folder}", f"{package}/{folder}", destination / folder)

    @property
    def _python(self) -> list[Any]:
        if self._own_python:
            return [self._own_python]
        return ["vpython3", "-vpython-spec", self.vpython_spec]
