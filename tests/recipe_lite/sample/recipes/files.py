"""Every file operation. Its assertions hold in a real run too."""

DEPS = ["recipe_engine/file", "recipe_engine/path", "recipe_engine/step"]


def RunSteps(api):
    root = api.path.mkdtemp()
    tree = root / "tree"
    api.file.ensure_directory("make", tree / "deep" / ".." / "sub")
    api.file.write_text("write", tree / "sub" / "a.txt", "é\nb\n")
    api.file.write_json("write", tree / "b.json", {"at": tree.name, "n": 1.0}, include_log=False)
    api.file.copy("copy", tree / "b.json", tree / "c.json")
    api.file.copytree("copy tree", tree, root / "twin", symlinks=True)
    api.file.move("move", root / "twin", root / "moved")
    api.file.remove("remove", tree / "b.json")
    api.file.remove("remove", tree / "b.json")
    assert api.path.isdir(root / "moved" / "sub") and api.path.isfile(tree / "c.json")
    assert not api.path.exists(root / "twin") and not api.path.exists(tree / "b.json")
    assert api.file.read_text("read", root / "moved/sub/a.txt", "é\nb\n") == "é\nb\n"
    expected = {"at": "tree", "n": 1}
    assert api.file.read_json("read", tree / "c.json", expected) == expected
    api.file.rmtree("clear", tree)
    assert not api.path.exists(tree / "c.json")
    assert api.path.dirname(tree) == root == api.path.cast_to_path(str(root)) == tree.parent
    assert root in (tree / "sub").parents
    try:
        api.file.read_text("read what is gone", tree / "c.json")
    except api.file.Error as error:
        api.step.empty("caught", step_text=error.errno_name)


def GenTests(api):
    yield api.test("all", api.step_data("read what is gone", api.file.errno("ENOENT")))
