import re

from mlinline.toolchain import plugin

MAY_INCLUDE = {
    "policy": {"policy"},
    "advisor": {"policy", "advisor"},
    "plugin": {"advisor", "plugin"},
    "embedded": set(),
    "objects": {"objects"},
    "server": {"policy", "advisor", "plugin", "objects", "server"},
}


def test_native_code_includes_only_from_the_layers_below():
    for path in plugin.SOURCES.rglob("*.[ch]*"):
        included = set(re.findall(r'#include "([^/"]+)', path.read_text())) - {"llvm"}
        assert included <= MAY_INCLUDE[path.parent.name], path


def test_one_file_holds_the_differences_between_releases():
    asking = [p.name for p in plugin.SOURCES.rglob("*.[ch]*") if "#if LLVM_" in p.read_text()]
    assert asking == ["Versions.h"]
