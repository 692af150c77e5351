"""A plain flight with known answers, written as each kind of recording.

The aircraft flies due east at 40 m with its nose forward and its camera down. People are red
squares, placed in each picture by formulas that share nothing with the product.
"""

import io
import math
import struct
import sys
from contextlib import redirect_stdout
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import av
import cv2
import numpy as np
import pyproj
from PIL import Image
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from uav_detection.cli import main
from uav_detection.search.mission import Mission
from uav_detection.search.schema import DATABASE
from uav_detection.sources.px4_messages import TOPICS, px4_message, px4_typestore, topic_name

sys.path.append(str(Path(__file__).parents[1] / "detect"))
from made_up_models import blob_model

START_S = 1_780_000_000
LAT, LON, GROUND_M, HEIGHT_M, SPEED_M_S = -33.9, 151.2, 120.0, 40.0, 5.0
WIDTH, HEIGHT, FOCAL_PX = 480, 360, 800.0
HFOV_DEG = math.degrees(2 * math.atan(WIDTH / 2 / FOCAL_PX))
PEOPLE_M = [(12.0, 5.0), (27.0, -7.0)]
EAST = [math.sqrt(0.5), 0.0, 0.0, math.sqrt(0.5)]
GEOD = pyproj.Geod(ellps="WGS84")
RELEASES = ("1.14", "1.15", "1.16", "1.17", "1.18")


def lat_lon(east_m, north_m=0.0):
    bearing_deg = math.degrees(math.atan2(east_m, north_m))
    return GEOD.fwd(LON, LAT, bearing_deg, math.hypot(east_m, north_m))[1::-1]


def error_m(place, east_m, north_m=0.0):
    """How far something with a latitude and longitude is from a point of the flight."""
    return GEOD.inv(place.lon_deg, place.lat_deg, *lat_lon(east_m, north_m)[::-1])[2]


def picture(time_s, people_m=PEOPLE_M):
    bgr = np.full((HEIGHT, WIDTH, 3), (60, 90, 70), np.uint8)
    bgr[:8, : int(time_s * 30) % WIDTH] = 200  # no two are alike
    for east_m, north_m in people_m:
        u = round(WIDTH / 2 - north_m * FOCAL_PX / HEIGHT_M)
        v = round(HEIGHT / 2 - (east_m - SPEED_M_S * time_s) * FOCAL_PX / HEIGHT_M)
        if v >= 12:
            bgr[v - 12 : v + 12, u - 12 : u + 12] = 0, 0, 255
    return bgr


def telemetry(time_s, stamp_s=None):
    """The fields of each PX4 message at one time, by name."""
    stamp_us = round((START_S + time_s if stamp_s is None else stamp_s) * 1e6)
    stamps = {"timestamp": stamp_us, "timestamp_sample": stamp_us}
    lat, lon = lat_lon(SPEED_M_S * time_s)
    valid = "lat_lon_valid alt_valid xy_valid z_valid xy_global z_global valid_alt"
    usual = stamps | dict.fromkeys(valid.split(), True) | {"eph": 0.8, "epv": 1.2}
    origin = {"ref_lat": LAT, "ref_lon": LON, "ref_alt": GROUND_M}
    # PX4's local frame lies on a sphere.
    sphere = pyproj.Geod(a=6_371_000, f=0).inv(LON, LAT, lon, lat)
    north_m, east_m = (sphere[2] * f(math.radians(sphere[0])) for f in (math.cos, math.sin))
    return {
        "HomePosition": usual | {"lat": LAT, "lon": LON, "alt": GROUND_M},
        "VehicleStatus": usual | {"arming_state": 2},
        "VehicleLocalPosition": usual | origin | {"x": north_m, "y": east_m, "z": -HEIGHT_M},
        "VehicleGlobalPosition": usual | {"lat": lat, "lon": lon, "alt": GROUND_M + HEIGHT_M},
        "VehicleAttitude": usual | {"q": EAST},
    }


def message(name, fields, typestore=None):
    """A px4_msgs message with those of the fields that its release has."""
    typestore = typestore or px4_typestore()
    known = dict(typestore.fielddefs[f"px4_msgs/msg/{name}"][1])
    return px4_message(name, typestore, **{k: v for k, v in fields.items() if k in known})


def release_typestore(shared_data, release):
    typestore = get_typestore(Stores.ROS2_JAZZY)
    for name in TOPICS:
        text = (shared_data / "interfaces/px4_msgs" / release / f"{name}.msg").read_text()
        typestore.register(get_types_from_msg(text, f"px4_msgs/msg/{name}"))
    return typestore


def ros(kind, *arguments, **fields):
    return px4_typestore().types[kind](*arguments, **fields)


def header(stamp_s):
    stamp = ros("builtin_interfaces/msg/Time", *divmod(round(stamp_s * 1e9), 10**9))
    return ros("std_msgs/msg/Header", stamp, "camera")


def raw_image(pixels, encoding="bgr8", stamp_s=START_S, padding=0):
    rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    layout = *pixels.shape[:2], encoding, 0, rows.shape[1]
    return ros("sensor_msgs/msg/Image", header(stamp_s), *layout, rows.ravel())


def packed_image(bgr, stamp_s=START_S, kind="png"):
    data = cv2.imencode(f".{kind}", bgr)[1].ravel()
    return ros("sensor_msgs/msg/CompressedImage", header(stamp_s), kind, data)


def camera_info(stamp_s=START_S, focal_px=FOCAL_PX):
    k = np.array([[focal_px, 0, (WIDTH - 1) / 2], [0, focal_px, (HEIGHT - 1) / 2], [0, 0, 1]])
    matrices = np.zeros(5), k.ravel(), np.eye(3).ravel(), np.pad(k, ((0, 0), (0, 1))).ravel()
    roi = ros("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False)
    size = header(stamp_s), HEIGHT, WIDTH, "plumb_bob"
    return ros("sensor_msgs/msg/CameraInfo", *size, *matrices, 0, 0, roi)


def flight(
    seconds=8, typestore=None, *, boot_s=None, late_s=0.0, people_m=PEOPLE_M, namespace="", start=0
):
    """(arrival, topic, message) of a flight, in order. Telemetry arrives `late_s` late."""
    events = []
    for tick in range(20 * seconds + 1):
        time_s = tick / 20
        now_s = START_S + start + time_s
        stamp_s = now_s if boot_s is None else boot_s + time_s
        for name, fields in telemetry(time_s, stamp_s).items():
            if tick % 10 == 0 or name.endswith(("Attitude", "lPosition")):
                topic = topic_name(name, namespace)
                events.append((now_s + late_s, topic, message(name, fields, typestore)))
        if tick % 4 == 1:
            stamp_s, image = now_s + 0.01, picture(time_s + 0.01, people_m)
            events.append((stamp_s, f"{namespace}/camera/camera_info", camera_info(stamp_s)))
            topic = f"{namespace}/camera/image_raw/compressed"
            events.append((stamp_s, topic, packed_image(image, stamp_s)))
    return sorted(events, key=lambda event: event[0])


def write_bag(path, events, typestore=None, storage="mcap", compression=None):
    typestore = typestore or px4_typestore()
    plugin = StoragePlugin.MCAP if storage == "mcap" else StoragePlugin.SQLITE3
    writer = Writer(path, version=8, storage_plugin=plugin)
    if compression:
        writer.set_compression(CompressionMode[compression.upper()], CompressionFormat.ZSTD)
    with writer:
        connections = {}
        for time_s, topic, content in events:
            kind = content.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=typestore)
            data = typestore.serialize_cdr(content, kind)
            writer.write(connections[topic], round(time_s * 1e6) * 1000, data)
    return path


def write_ulog(path, rows):
    """A ULog of (PX4 message name or topic, fields) rows."""

    def record(kind, body):
        return struct.pack("<HB", len(body), ord(kind)) + body

    def layout(value):
        if isinstance(value, list | np.ndarray):
            return "float[4]", "4f"
        return ("uint64_t", "Q") if isinstance(value, int) else ("double", "d")

    rows, formats, ids, data = list(rows), [], {}, []
    for name, fields in rows:
        fields = {"timestamp": 0} | fields
        if name not in ids:
            ids[name], topic = len(ids), TOPICS.get(name, name)
            text = "".join(f"{layout(value)[0]} {key};" for key, value in fields.items())
            formats.append(record("F", f"{topic}:{text}".encode()))
            data.append(record("A", struct.pack("<BH", 0, ids[name]) + topic.encode()))
        values = [struct.pack("<" + layout(v)[1], *np.ravel(v).tolist()) for v in fields.values()]
        data.append(record("D", struct.pack("<H", ids[name]) + b"".join(values)))
    head = b"ULog\x01\x12\x35\x01" + struct.pack("<Q", rows[0][1]["timestamp"])
    path.write_bytes(b"".join([head, *formats, *data]))
    return path


def logged(name, fields):
    """A row with all of a message's fields."""
    whole = vars(message(name, fields))
    arrays = {key for key, value in whole.items() if isinstance(value, np.ndarray)} - {"q"}
    return name, {k: v for k, v in whole.items() if k.islower() and k[0] != "_" and k not in arrays}


def flight_log(path, seconds=8, boot_s=300.0):
    rows = []
    for tick in range(10 * seconds + 1):
        fields = telemetry(tick / 10, boot_s + tick / 10)
        rows += [logged(name, values) for name, values in fields.items()]
    gps = {"timestamp": rows[-1][1]["timestamp"], "time_utc_usec": (START_S + seconds) * 10**6}
    return write_ulog(path, [*rows, ("vehicle_gps_position", gps)])


def write_video(path, pictures, rate=10, created=None, codec="libx264", muxing=None, **options):
    with av.open(str(path), "w", options=muxing or {}) as container:
        if created:
            container.metadata["creation_time"] = created
        usual = {"preset": "ultrafast", "crf": "12", "g": "15"}
        stream = container.add_stream(codec, rate, options=usual | options)
        for index, bgr in enumerate(pictures):
            if not index:
                stream.codec_context.height, stream.codec_context.width = bgr.shape[:2]
            frame = av.VideoFrame.from_ndarray(bgr, "bgr24")
            frame.pts, frame.time_base = index, Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def flight_video(path, seconds=8, from_s=0.0, **options):
    return write_video(path, (picture(from_s + i / 10) for i in range(10 * seconds)), **options)


def srt_text(seconds=8, gimbal=True):
    cues = []
    for index in range(10 * seconds):
        lat, lon = lat_lon(SPEED_M_S * index / 10)
        start, end = (f"00:00:{i // 10:02d},{i % 10}00" for i in (index, index + 1))
        angles = "[gb_yaw: 90.0 gb_pitch: -90.0 gb_roll: 0.0]" * gimbal
        cues.append(
            f'{index + 1}\n{start} --> {end}\n<font size="28">FrameCnt: {index + 1}'
            f"\n2026-05-28 20:26:{40 + index // 10}.{index % 10}00\n[iso: 100] [shutter: 1/1000.0] "
            f"[focal_len: {35 * FOCAL_PX / WIDTH:.2f}] [latitude: {lat:.6f}] [longitude: {lon:.6f}]"
            f" [rel_alt: {HEIGHT_M:.3f} abs_alt: {GROUND_M + HEIGHT_M:.3f}] {angles}</font>\n\n"
        )
    return "".join(cues)


def write_photo(path, time_s, people_m=PEOPLE_M, geotagged=True, day=28):
    """A DJI photo of the flight."""
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[0x8769] = {0x9003: f"2026:05:{day} 20:{int(time_s) // 60 % 60:02d}:{int(time_s) % 60:02d}"}
    file = io.BytesIO()
    image = Image.fromarray(picture(time_s, people_m)[..., ::-1])
    image.save(file, "JPEG", exif=exif, quality=95, subsampling=0)
    lat, lon = lat_lon(SPEED_M_S * time_s)
    tags = {
        "GpsLatitude": lat,
        "GpsLongitude": lon,
        "AbsoluteAltitude": GROUND_M + HEIGHT_M,
        "RelativeAltitude": HEIGHT_M,
        "GimbalRollDegree": 0,
        "GimbalPitchDegree": -90,
        "GimbalYawDegree": 90,
        "CalibratedFocalLength": FOCAL_PX,
        "CalibratedOpticalCenterX": WIDTH / 2,
        "CalibratedOpticalCenterY": HEIGHT / 2,
    }
    attributes = " ".join(f'drone-dji:{name}="{value}"' for name, value in tags.items())
    xmp = (
        'http://ns.adobe.com/xap/1.0/\0<rdf:RDF xmlns:rdf="rdf">'
        f'<rdf:Description xmlns:drone-dji="dji" {attributes}/></rdf:RDF>'
    ).encode()
    segment = b"\xff\xe1" + (len(xmp) + 2).to_bytes(2, "big") + xmp
    path.write_bytes(file.getvalue()[:2] + segment * geotagged + file.getvalue()[2:])
    return path


def model_in(folder):
    """A model that finds the red squares, at the size that they have."""
    path = folder / ".red.onnx"
    return path if path.exists() else blob_model(path, person_size_px=34)


def search(source, out, *options):
    """Run `uav-detection search`, and give its status, what it said, and the mission's content."""
    arguments = ["search", source, "--out", out, "--model", model_in(out.parent), *options]
    output, status = io.StringIO(), 0
    with mock.patch("sys.argv", ["uav-detection", *map(str, arguments)]), redirect_stdout(output):
        try:
            main()
        except SystemExit as stop:
            status = stop.code or 0
    result = SimpleNamespace(status=status, text=output.getvalue(), contacts=[], frames=[])
    if (out / DATABASE).exists():
        with Mission(out) as mission:
            result.contacts, result.frames = mission.contacts(), mission.frames()
            result.sources, result.searched_m2 = mission.sources(), mission.coverage().searched_m2
    return result


def assert_finds(result, people_m=PEOPLE_M, within_m=0.25):
    """One announced contact at each person, and no other."""
    assert result.status == 0, result.text
    places = [contact.position for contact in result.contacts if contact.reported]
    assert len(places) == len(people_m), result.text
    for person_m in people_m:
        assert min(error_m(place, *person_m) for place in places) < within_m, result.text
