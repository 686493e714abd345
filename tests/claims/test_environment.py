import pytest

from treeheap.claims.environment import NON_TRAINING_PACKAGES, PACKAGE_DIRECTORY, hash_training_code

MODULES = {"training/loss.py": "a = 1\nb = 2\n", "cli/main.py": "c = 3\n"}


def hash_modules(directory, modules):
    for name, source in modules.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(source.encode())
    return hash_training_code(directory)


@pytest.mark.parametrize(
    ("changes", "expected_equal"),
    [
        ({"training/loss.py": "a = 1\nb = 3\n"}, False),
        ({"new_package/module.py": ""}, False),
        ({"training/loss.py": "a = 1\r\nb = 2\r\n"}, True),
        ({"cli/main.py": "c = 4\n"}, True),
    ],
)
def test_code_hash_changes_only_with_code_that_can_affect_training(tmp_path, changes, expected_equal):
    before = hash_modules(tmp_path / "before", MODULES)
    after = hash_modules(tmp_path / "after", MODULES | changes)
    assert (before == after) == expected_equal


def test_package_directory_contains_training_and_the_excluded_packages():
    assert all((PACKAGE_DIRECTORY / name).is_dir() for name in ("training", *NON_TRAINING_PACKAGES))
