import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest


@pytest.fixture(scope="module")
def peer_process(tmp_path_factory):
    """A process of its own for Ultralytics, whose import patches Pillow, OpenCV and torch."""
    os.environ.update(
        YOLO_CONFIG_DIR=str(tmp_path_factory.mktemp("yolo")), YOLO_AUTOINSTALL="false"
    )
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield process
