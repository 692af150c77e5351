"""What the search node adds to the detector's own time, and its memory and start-up.

Name models to measure only those at 1080p, without saving.
"""

import queue
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import record
from aircraft import Aircraft, memory_mb, ros_node, wait_for
from rclpy.node import Node
from vision_msgs.msg import Detection2DArray

from uav_detection import Detector
from uav_detection.detect import installed_models
from uav_detection.geo.projection import Projection
from uav_detection.sim.flight import Flight, FlightSettings
from uav_detection.sim.scene import Scene, generated_scene

SIZES_PX = {"640x480": (640, 480), "1080p": (1920, 1080), "12 MP": (4000, 3000)}
WARM_UP_FRAMES = 3
CAMERA_DELAY_S = 0.04


def flight_over(scene: Scene, size_px: tuple[int, int], period_s: float) -> Flight:
    """A straight flight, at the height that gives the default camera's metres for each pixel."""
    settings = FlightSettings(
        width_px=size_px[0],
        height_px=size_px[1],
        height_m=40 * size_px[0] / 1920,
        frame_rate_hz=1 / period_s,
    )
    return Flight(scene, settings, waypoints_m=np.array([[-60.0, 0.0], [2000.0, 0.0]]))


def measure_node(
    node: Node, scene: Scene, model: str, size_px: tuple[int, int], seconds: float
) -> dict[str, Any]:
    """Time frames through a fresh node process, and the same frames through a bare detector."""
    detector = Detector(model)
    first = next(flight_over(scene, size_px, 1.0).shots()).frame
    bgr, gsd_m_per_px = first.read(), Projection(first.view).gsd_m_per_px
    alone_s = min(timed(lambda: detector(bgr, gsd_m_per_px=gsd_m_per_px)) for _ in range(2))
    period_s = 0.15 + 3 * alone_s + bgr.size / 6e7  # time to render, and for both to detect
    flight = flight_over(scene, size_px, period_s)
    count = WARM_UP_FRAMES + max(4, round(seconds / period_s))

    answers: queue.SimpleQueue[float] = queue.SimpleQueue()
    subscription = node.create_subscription(
        Detection2DArray, "detections", lambda _: answers.put(time.perf_counter()), 10, raw=True
    )
    aircraft, through_node_s, bare_s = Aircraft(node, flight), [], []
    with tempfile.TemporaryDirectory() as mission:
        parameters = (
            f"model:={model}",
            f"mission:={mission}",
            "every_frame:=true",
        )
        command = [sys.executable, "-m", "uav_detection.nodes.search", "--ros-args"]
        command += ["--log-level", "fatal", *(word for p in parameters for word in ("-p", p))]
        launched_s = time.monotonic()
        process = subprocess.Popen(command)
        try:
            wait_for(aircraft.images.get_subscription_count, "the node")
            start_up_s = time.monotonic() - launched_s
            aircraft.take_off()
            for _, time_s, shot in zip(
                range(count), flight.frame_times_s, flight.shots(), strict=False
            ):
                bgr, gsd_m_per_px = shot.frame.read(), Projection(shot.frame.view).gsd_m_per_px
                image = aircraft.image(bgr, time_s)
                aircraft.sleep_until(time_s + CAMERA_DELAY_S)
                aircraft.images.publish(image)
                sent_s = time.perf_counter()
                through_node_s.append(answers.get(timeout=60) - sent_s)
                time.sleep(0.03)
                bare_s.append(timed(lambda: detector(bgr, gsd_m_per_px=gsd_m_per_px)))  # noqa: B023
            peak_mb = memory_mb(process.pid)
            loads_torch = "torch" in Path(f"/proc/{process.pid}/maps").read_text()
        finally:
            process.send_signal(signal.SIGINT)
            process.wait()
            aircraft.land()
            node.destroy_subscription(subscription)
    added_s = np.subtract(through_node_s, bare_s)[WARM_UP_FRAMES:]
    return record.percentiles_ms(through_node_s[WARM_UP_FRAMES:]) | {
        "detector_p50_ms": record.percentiles_ms(bare_s[WARM_UP_FRAMES:])["p50_ms"],
        "added_p50_ms": record.percentiles_ms(added_s)["p50_ms"],
        "peak_mb": peak_mb,
        "start_up_s": round(start_up_s, 1),
        "loads_torch": loads_torch,
    }


def timed(work: Any) -> float:
    start_s = time.perf_counter()
    work()
    return time.perf_counter() - start_s


def main(chosen: list[str]) -> None:
    scene, results = generated_scene(area_m=(150, 30), people_count=12), []
    with ros_node() as node:
        for model in chosen or sorted(installed_models()):
            for size in ["1080p"] if chosen else SIZES_PX:
                seconds = 10 if size == "1080p" else 3
                figures = measure_node(node, scene, model, SIZES_PX[size], seconds)
                results.append({"model": model, "input": size} | figures)
                print(results[-1], flush=True)
    if chosen:
        return
    columns = {
        "Model": "model",
        "Input": "input",
        "p50 ms": "p50_ms",
        "p95 ms": "p95_ms",
        "p99 ms": "p99_ms",
        "Runs": "runs",
        "Detector alone, ms": "detector_p50_ms",
        "Added, ms": "added_p50_ms",
        "MB": "peak_mb",
        "Start-up s": "start_up_s",
    }
    table = {
        "title": "Through the node",
        "method": "From a published bgr8 frame to its `detections` in another process, on a "
        "simulated flight at 2.9 cm a pixel with 150 PX4 messages a second. Added is the median "
        "difference from a bare `Detector` on the same frames, timed in turn: receiving, "
        "georeferencing, merging, coverage, storing and publishing. Memory is the node's peak, and "
        "start-up runs until it subscribes to the camera.",
        "columns": list(columns),
        "rows": [[result[key] for key in columns.values()] for result in results],
    }
    record.save("node", {"measured": results, "speed": [table]})


if __name__ == "__main__":
    main(sys.argv[1:])
