"""Making the shipped models from a data pack: a folder with all that a GPU machine needs."""

import math
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from uav_detection.errors import InputError
from uav_training.checkpoint import load_network, read_checkpoint, save_network
from uav_training.compose.folder import LABELS
from uav_training.nn.network import Network
from uav_training.recipe import load_recipe
from uav_training.train.run import CHECKPOINT, WEIGHTS

PACKED_FOLDERS = ("visdrone/train", "visdrone/val", "heridal/train")
TIME_SHARES = {"aerial": 0.28, "rescue": 0.48, "aerial-large": 0.78}
"""`aerial-large` trains beside the other two. The rest is for decoding, compiling and export."""


def make_pack(data: Path, pack: Path, large: bool) -> None:
    """Copy the data, leaving out the test photos, and add the pretrained backbones."""
    for folder in PACKED_FOLDERS:
        if not (data / folder).is_dir():
            raise InputError(f"{data} needs the folders {', '.join(PACKED_FOLDERS)}")
        shutil.copytree(
            data / folder, pack / folder, copy_function=shutil.copyfile, dirs_exist_ok=True
        )
    for name in ["aerial", *["aerial-large"] * large]:
        network = Network(load_recipe(name))
        network.notify("load_pretrained")
        save_network(network, pack / "start" / f"{name}.safetensors", compact=True)


@dataclass(frozen=True)
class Shipment:
    """Each stage is a command of its own, which leaves its result in `out` and is not repeated."""

    pack: Path
    out: Path
    minutes: float
    scenes: int
    overrides: Sequence[str] = ()
    pause_s: float = math.inf

    def run(self, large: bool) -> bool:
        """Train, score and export. False after a pause."""
        self.out.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor() as jobs:
            composing = jobs.submit(self._compose)
            models = [jobs.submit(self._make, "aerial-large")] if large else []
            if not self._train("aerial", self.pack / "start" / "aerial.safetensors"):
                return False
            models.append(jobs.submit(self._deliver, "aerial"))
            composing.result()
            done = self._train("rescue", self.out / "aerial" / WEIGHTS) and self._deliver("rescue")
            return all([done, *(model.result() for model in models)])

    def _compose(self) -> None:
        if not (self.pack / "composed" / LABELS).exists():
            self._call(
                "compose",
                *("compose", "--out", self.pack / "composed", "--count", self.scenes),
                *("--wild", self.pack / "heridal/train", "--town", self.pack / "visdrone/train"),
            )

    def _make(self, name: str) -> bool:
        return self._train(name, self.pack / "start" / f"{name}.safetensors") and self._deliver(
            name
        )

    def _train(self, name: str, start: Path) -> bool:
        overrides = [f"init={start}", *self.overrides]
        self._call(
            name,
            *("train", name, "--data", self.pack, "--out", self.out / name),
            *("--minutes", self.minutes * TIME_SHARES[name]),
            *("--pause-after", max(0, (self.pause_s - time.monotonic()) / 60)),
            *(f"--set={override}" for override in overrides),
        )
        return bool(read_checkpoint(self.out / name / CHECKPOINT)[2]["finished"])

    def _deliver(self, name: str) -> bool:
        weights = self.out / f"{name}.safetensors"
        large = name == "aerial-large"
        save_network(load_network(self.out / name / WEIGHTS), weights, compact=large)
        precision = "fp16" if large else "fp32"
        model = weights.with_suffix(".onnx")
        self._call(name, "export", weights, "--out", model, "--precision", precision, "--no-engine")
        print(f"{name}: {model}, scored in {self.out / name}", flush=True)
        return True

    def _call(self, log_name: str, *arguments: object) -> None:
        log = self.out / f"{log_name}.log"
        command = [sys.executable, "-m", "uav_training.cli", *map(str, arguments)]
        with log.open("a") as file:
            status = subprocess.run(command, stdout=file, stderr=file, check=False).returncode
        if status:
            ending = "\n".join(log.read_text().splitlines()[-5:])
            raise InputError(f"uav-train {arguments[0]} failed; {log} ends:\n{ending}")
