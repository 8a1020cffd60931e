"""The well-known folders, and questions about paths. A simulation keeps its own set of files."""

import os
import re
import tempfile
from collections import Counter
from typing import Any

from recipe_lite.modules import BuiltinApi
from recipe_lite.public.config_types import Path
from recipe_lite.public.recipe_test_api import RecipeTestApi, mod_test_data

_STAND_IN = re.compile(r"[A-Z_]*\[[^]]*\][^/]*")


class _SimulatedFolders:
    start_dir = Path("[START_DIR]")
    cache_dir = Path("[CACHE]")
    cleanup_dir = Path("[CLEANUP]")
    home_dir = Path("[HOME]")
    tmp_base_dir = Path("[TMP_BASE]")


class API(_SimulatedFolders, BuiltinApi):
    sep = "/"
    pathsep = ":"
    pardir = ".."

    def initialize(self) -> None:
        self._simulated = self._test_data.enabled
        self._is_folder: dict[str, bool] = {}
        self._temporaries: Counter[str] = Counter()
        if not self._simulated:
            self.start_dir = Path(self._engine.start_dir)
            self.cache_dir = Path(f"{self.start_dir}/cache")
            self.cleanup_dir = Path(f"{self.start_dir}/rc")
            self.home_dir = Path(os.path.expanduser("~"))
            self.tmp_base_dir = Path(tempfile.gettempdir())
            for folder in self.cache_dir, self.cleanup_dir:
                os.makedirs(str(folder), exist_ok=True)
        self._bases = [self.cache_dir, self.cleanup_dir, self.start_dir, self.repo_resource()]
        self._bases += [self.home_dir, self.tmp_base_dir]
        for path in self._test_data.get("files_exist", ()):
            self.mock_add_file(path)
        for path in (*self._test_data.get("dirs_exist", ()), *self._bases):
            self.mock_add_directory(path)

    def abspath(self, path: Any) -> str:
        return os.path.normpath(str(path)) if self._simulated else os.path.abspath(str(path))

    def assert_absolute(self, path: Any) -> None:
        assert self.abspath(path) == str(path), f"{path} is not absolute"

    def abs_to_path(self, text: str | Path) -> Path:
        """Returns `text` as a Path below the well-known folder that holds it."""
        if isinstance(text, Path):
            return text
        if self.abspath(text) == text:
            if stand_in := _STAND_IN.match(text):
                return Path(stand_in[0], text[stand_in.end() :])
            for base in self._bases:
                if _is_within(text, str(base)):
                    return base / text.removeprefix(str(base))
        raise ValueError(f"{text!r} is not an absolute path in a well-known folder")

    def cast_to_path(self, text: str) -> Path:
        try:
            return self.abs_to_path(text)
        except ValueError:
            return _from_root(text)

    def expanduser(self, text: str) -> str:
        if not text.startswith("~"):
            return text
        if not _is_within(text, "~"):
            raise ValueError(f"cannot expand {text!r}: only ~ and ~/ are understood")
        return str(self.home_dir / text[1:])

    def basename(self, path: Any) -> str:
        return os.path.basename(str(path))

    def dirname(self, path: Any) -> Any:
        parent = os.path.dirname(str(path))
        return self.abs_to_path(parent) if isinstance(path, Path) else parent

    def join(self, *paths: Any) -> str:
        return os.path.join(*map(str, paths))

    def relpath(self, path: Any, start: Any) -> str:
        return os.path.relpath(str(path), str(start))

    def mkdtemp(self, prefix: str = "tmp") -> Path:
        if not self._simulated:
            return self.abs_to_path(tempfile.mkdtemp(prefix=prefix, dir=str(self.cleanup_dir)))
        self._temporaries[prefix] += 1
        folder = self.cleanup_dir / f"{prefix}_tmp_{self._temporaries[prefix]}"
        self.mock_add_directory(folder)
        return folder

    def exists(self, path: Any) -> bool:
        return str(path) in self._is_folder if self._simulated else os.path.exists(str(path))

    def isdir(self, path: Any) -> bool:
        if self._simulated:
            return self._is_folder.get(str(path), False)
        return os.path.isdir(str(path))

    def isfile(self, path: Any) -> bool:
        if self._simulated:
            return self._is_folder.get(str(path)) is False
        return os.path.isfile(str(path))

    def mock_add_file(self, path: Any) -> None:
        self._add(str(path), is_folder=False)

    mock_add_paths = mock_add_file

    def mock_add_directory(self, path: Any) -> None:
        self._add(str(path), is_folder=True)

    def mock_copy_paths(self, source: Any, dest: Any) -> None:
        for path in self._below(source):
            self._add(str(dest) + path.removeprefix(str(source)), self._is_folder[path])

    def mock_remove_paths(self, path: Any) -> None:
        for doomed in self._below(path):
            del self._is_folder[doomed]

    def _add(self, path: str, is_folder: bool) -> None:
        self._is_folder[path] = is_folder
        parent = os.path.dirname(path)
        if parent != path and not self._is_folder.get(parent):
            self._add(parent, is_folder=True)

    def _below(self, root: Any) -> list[str]:
        text = str(root)
        return [path for path in self._is_folder if _is_within(path, text)]


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")


def _from_root(text: str) -> Path:
    if not text.startswith("/"):
        raise ValueError(f"{text!r} is not an absolute path")
    return Path("", text)


class TEST_API(_SimulatedFolders, RecipeTestApi):
    cast_to_path = staticmethod(_from_root)

    @mod_test_data
    def files_exist(self, *paths: Path) -> tuple[Path, ...]:
        return _only_paths(paths)

    exists = files_exist

    @mod_test_data
    def dirs_exist(self, *paths: Path) -> tuple[Path, ...]:
        return _only_paths(paths)


def _only_paths(paths: tuple[Path, ...]) -> tuple[Path, ...]:
    assert all(isinstance(path, Path) for path in paths), f"expected Paths, not {paths!r}"
    return paths
