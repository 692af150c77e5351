"""Latency, memory and start-up of each model and peer, from Python and from the command line."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import cv2
import record
from contenders import PEERS, SAHI, open_contender, peer_file

from uav_detection.detect import installed_models

SECONDS_EACH = 2.0
MIN_RUNS = 3


def write_inputs(folder: Path) -> dict[str, Path]:
    """A JPEG of each size: a busy street, and a wilderness photo."""
    data = record.data_dir()
    street = cv2.imread(str(min((data / "visdrone/val/images").glob("*.jpg"))))
    inputs = {"640x480": folder / "small.jpg", "1080p": folder / "frame.jpg"}
    for path, size_px in zip(inputs.values(), [(640, 480), (1920, 1080)], strict=True):
        cv2.imwrite(str(path), cv2.resize(street, size_px, interpolation=cv2.INTER_AREA))
    return {**inputs, "12 MP": min((data / "heridal/test/images").glob("*.jpg"))}


def work(name: str, folder: str, *paths: str) -> None:
    """In a fresh process: time one contender on each image, smallest first, and print JSON."""
    detect = open_contender(name, Path(folder))
    ready_s = None
    for path in paths:
        image = cv2.imread(path)
        detect(image)
        ready_s = ready_s or time.time()
        durations_s: list[float] = []
        while sum(durations_s) < SECONDS_EACH or len(durations_s) < MIN_RUNS:
            start_s = time.perf_counter()
            detect(image)
            durations_s.append(time.perf_counter() - start_s)
        peak_kb = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
        result = {**record.percentiles_ms(durations_s), "mb": peak_kb // 1024, "ready_s": ready_s}
        print(json.dumps(result))


def python_rows(name: str, inputs: dict[str, Path], folder: Path) -> list[list[Any]]:
    command = [sys.executable, __file__, "work", name, str(folder), *map(str, inputs.values())]
    start_s = time.time()
    lines = subprocess.check_output(command, text=True).splitlines()
    results = [json.loads(line) for line in lines if line.startswith("{")]
    start_up_s = round(results[0]["ready_s"] - start_s, 2)
    keys = ("p50_ms", "p95_ms", "p99_ms", "runs", "mb")
    return [
        [name, size, *(round(result[key]) for key in keys), "" if index else start_up_s]
        for index, (size, result) in enumerate(zip(inputs, results, strict=True))
    ]


def run_detect(model: str, images: Path, folder: Path) -> tuple[float, int]:
    """The seconds and peak megabytes of one whole `detect` command."""
    command = [sys.executable, "-m", "uav_detection.cli", "detect", str(images), "--model", model]
    command += ["--json", str(folder / "boxes.json")]
    start_s = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return time.perf_counter() - start_s, usage.ru_maxrss // 1024


def command_row(model: str, size: str, image: Path, folder: Path) -> list[Any]:
    first_s, _ = run_detect(model, image, folder)
    one_s = min(first_s, run_detect(model, image, folder)[0]) if first_s < 2 else first_s
    count = 16 if one_s < 2 else 2
    with tempfile.TemporaryDirectory() as card:
        for index in range(count):
            shutil.copy(image, Path(card, f"{index}.jpg"))
        all_s, peak_mb = run_detect(model, Path(card), folder)
    return [model, size, round(one_s, 2), round(1e3 * (all_s - one_s) / (count - 1)), peak_mb]


def main(folder: Path) -> None:
    inputs, models = write_inputs(folder), sorted(installed_models())
    from_python = [row for model in models for row in python_rows(model, inputs, folder)]
    for peer in PEERS:
        peer_file(peer, folder)
        from_python += python_rows(
            peer, inputs if peer != SAHI else dict([*inputs.items()][1:]), folder
        )
    commands = [command_row(model, *item, folder) for model in models for item in inputs.items()]
    for row in from_python + commands:
        print(*row, sep=" | ")
    tables = [
        {
            "title": "From Python",
            "method": "From an image in memory to its boxes, at default settings, with a fresh "
            "process for each model. Memory is that process's peak. Start-up runs from launching "
            "Python to the first image's boxes. Without SAHI, the peers shrink a 12 MP photo to "
            "about 980 px, where a person is 15 px long.",
            "columns": ["Model", "Input", "p50 ms", "p95 ms", "p99 ms", "Runs", "MB", "Start-up s"],
            "rows": from_python,
        },
        {
            "title": "From the command line",
            "method": "`uav-detection detect --json` on JPEG files, decoding included: the whole "
            "command for one file, and what each further file of a folder adds.",
            "columns": ["Model", "Input", "One file, s", "Each further file, ms", "MB"],
            "rows": commands,
        },
    ]
    record.save("latency", {"speed": tables})


if __name__ == "__main__":
    if sys.argv[1:2] == ["work"]:
        work(*sys.argv[2:])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(sys.argv[1] if sys.argv[1:] else scratch))
