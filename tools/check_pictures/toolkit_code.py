"""Load the toolkits' own processors from their installed files, and nothing else of them.

Importing a toolkit would need dozens of packages, and PaddleX would look for its model hosts.
"""

import builtins
import importlib.util
import re
from pathlib import Path
from typing import Any

PACKAGES = ("paddlex", "paddleocr", "paddleclas", "ppdet", "paddleseg", "rapidocr_paddle")
_NOT_NEEDED = ("paddle", "scipy", "six", "pyclipper", "shapely", "pycocotools", "bidi", "skimage")
_LOADED = re.compile(
    r"paddlex\.inference\.(models\.(common(\.vision(\.\w+)?)?|object_detection"
    r"|\w+\.(predictor|processors))|common\.reader(\.image_reader)?)"
    r"|paddlex\.utils\.func_register"
    r"|paddleocr\.ppocr\.data\.imaug\.(operators|rec_img_aug)"
    r"|paddleclas\.deploy\.python\.(det_)?preprocess"
    r"|ppdet\.(data\.transform\.(mot_)?operators|modeling\.keypoint_utils)"
    r"|paddleseg\.transforms(\.transforms|\.functional)?"
)
_modules: dict[str, Any] = {}


class Predictor:
    """In place of PaddleX's base class, which would load a model."""

    def __init__(self, config: dict, runner: Any) -> None:
        self.config, self.runner, self.batch_sampler = config, runner, ABSENT
        self.model_name = config["Global"]["model_name"]


class _Absent:
    """Stands for all that is not loaded: logging, decorators, fonts and lists of models."""

    batch_size = 1

    def __getattr__(self, name: str) -> Any:
        return Predictor if name == "RunnerPredictor" else self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return args[0] if len(args) == 1 and callable(args[0]) else self

    def __iter__(self) -> Any:
        return iter(())

    def __mro_entries__(self, bases: tuple) -> tuple:
        return ()


ABSENT = _Absent()


class _Module:
    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            raise AttributeError(name)
        return load(f"{self.__name__}.{name}")


def package_folder(name: str) -> Path | None:
    spec = importlib.util.find_spec(name)
    return Path(spec.submodule_search_locations[0]) if spec else None


def missing_packages() -> list[str]:
    return [name for name in PACKAGES if not package_folder(name)]


def load(name: str) -> Any:
    if not _LOADED.fullmatch(name):
        return ABSENT
    if name not in _modules:
        top, *rest = name.split(".")
        path = package_folder(top).joinpath(*rest)
        file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
        module = _modules[name] = _Module()
        vars(module).update(
            __name__=name,
            __package__=name if path.is_dir() else name.rpartition(".")[0],
            __builtins__=vars(builtins) | {"__import__": _import},
        )
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return _modules[name]


def _import(
    name: str, scope: Any = None, local: Any = None, names: Any = (), level: int = 0
) -> Any:
    if level:
        return load(importlib.util.resolve_name("." * level + name, scope["__package__"]))
    if name.partition(".")[0] in (*PACKAGES, *_NOT_NEEDED):
        return load(name)
    return __import__(name, scope, local, names)
