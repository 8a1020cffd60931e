import json

import pytest

from mlinline.corpus import extract


@pytest.fixture
def corpus_of(context, tmp_path):
    """Makes a corpus of the given sources, in a folder of the given name."""

    def make(folder, sources, *flags):
        root = tmp_path / folder
        root.mkdir()
        for name, text in sources.items():
            (root / name).write_text(text)
        database = [
            {
                "directory": str(root),
                "file": str(root / name),
                "arguments": ["clang", "-Oz", *flags, "-c", str(root / name)],
            }
            for name in sources
        ]
        (root / "compile_commands.json").write_text(json.dumps(database))
        return extract.extract([root], root / "corpus", context)[0]

    return make
