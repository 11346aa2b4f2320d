import shutil

import pytest

from onnxbase import DATA


@pytest.fixture
def copy_model(tmp_path):
    """Copies the files of the model that a version of Paddle saved, under another stem."""

    def copy(version="3.3", folder="model", stem="model"):
        target = tmp_path / folder
        target.mkdir(parents=True, exist_ok=True)
        for file in (DATA / f"paddle_{version}").glob("model.*"):
            shutil.copyfile(file, target / f"{stem}{file.suffix}")
        return target

    return copy
