"""With this folder on PYTHONPATH, torch is not installed as far as any Python process can tell."""

import sys
from importlib.machinery import PathFinder


class FinderWithoutTorch(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name == "torch" else super().find_spec(name, path, target)


sys.meta_path[sys.meta_path.index(PathFinder)] = FinderWithoutTorch
