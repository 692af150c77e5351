"""A video file's frames, decoded only as far as the wanted ones need."""

import heapq
import re
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from datetime import datetime, timezone
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import av
import numpy as np

from uav_detection.detect.images import check_image_size
from uav_detection.errors import InputError
from uav_detection.frame import Pixels

# Plain containers only: a playlist under a video's name could make FFmpeg open other files.
_OPTIONS = {"format_whitelist": "mov,matroska,avi,mpegts,mpeg,h264,hevc"}
_GAP_S = 2.5
_LOOKAHEAD = 32  # packets: more than any reordering of frames, plus the decoder's threads
_STEADY_FRAMES = 10
_MOST_UNDECODED = 900  # packets, for a stream with few key frames


class SmearedError(InputError):
    """A frame that was predicted from damaged ones: its `pixels` may show an earlier place."""

    def __init__(self, pixels: Pixels) -> None:
        super().__init__("the picture is smeared by damage to the video")
        self.pixels = pixels


class VideoFile:
    """An open video. Raises InputError if it has no pictures that can be read.

    Attributes:
        created_s: The Unix time that the camera wrote into it, if any.
        duration_s: Its stated length, or 0.
        damage: What was lost, once `frames` has finished.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as container:
            stream = container.streams.video[0]
            self.width_px, self.height_px = stream.codec_context.width, stream.codec_context.height
            check_image_size(self.width_px, self.height_px, "the video")
            self.duration_s = (container.duration or 0) / av.time_base
            if stream.duration and stream.time_base:
                self.duration_s = float(stream.duration * stream.time_base)
            self.created_s = _unix_time_s(container.metadata.get("creation_time", ""))
        self.damage: list[str] = []

    def captions(self) -> list[tuple[float, str]]:
        """Start and text of each subtitle in the file itself, where older DJI aircraft put them."""
        captions = []
        with self._open() as container, suppress(av.FFmpegError):
            for stream in container.streams.subtitles[:1]:
                for packet in container.demux(stream):
                    if packet.pts is not None:
                        text = bytes(packet).decode("utf-8", "replace")
                        captions.append((float(packet.pts * packet.time_base), text))
        return captions

    def frames(self) -> Generator[tuple[float, Callable[[], Pixels]], None, None]:
        """Each frame's time from the first, and a function for its pixels.

        Call that function before taking the next frame. Frames that are passed over cost nothing
        unless a later one is predicted from them.
        """
        with self._open() as container:
            stream = container.streams.video[0]
            self.damage.clear()
            decoder = _Decoder(stream, self.width_px, self.height_px)
            first, time_s, losses = None, 0.0, _Losses("mov" in container.format.name)
            for pts, is_key in self._display_order(container, stream, decoder):
                first = pts if first is None else first
                last_s, time_s = time_s, float((pts - first) * stream.time_base)
                if time_s - last_s > _GAP_S and len(self.damage) < 20:
                    self.damage.append(f"it has no frames from {last_s:.0f} s to {time_s:.0f} s")
                decoder.pass_over(pts)
                yield time_s, cache(partial(decoder.pixels, pts, losses.affect(pts, is_key)))
        if time_s < self.duration_s - 1.5:
            self.damage.append(f"it was cut short, at {time_s:.0f} s of {self.duration_s:.0f} s")

    def _display_order(
        self, container: Any, stream: Any, decoder: "_Decoder"
    ) -> Iterator[tuple[int, bool]]:
        waiting: list[tuple[int, bool]] = []
        period = 1 / (stream.time_base * (stream.guessed_rate or 30))
        try:
            for number, packet in enumerate(container.demux(stream)):
                if not packet.size:
                    continue
                if packet.pts is None:  # a bare stream has no times
                    packet.pts = round(number * period)
                decoder.packets.append(packet)
                if not packet.is_discard:
                    heapq.heappush(waiting, (packet.pts, packet.is_keyframe))
                if len(waiting) > _LOOKAHEAD:
                    yield heapq.heappop(waiting)
        except av.FFmpegError as error:
            self.damage.append(f"the rest of it is damaged ({error.strerror})")
        decoder.packets.append(None)
        yield from sorted(waiting)

    def _open(self) -> Any:
        try:
            container = av.open(str(self.path.resolve()), options=_OPTIONS)
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise
            raise InputError(
                "it is not a video, or it lost its index when the power was cut. Most cameras "
                "repair such a file when they are switched on with the card in"
            ) from None
        if not container.streams.video or container.streams.video[0].codec_context is None:
            container.close()
            raise InputError("it holds no video that can be decoded")
        return container


class _Losses:
    """Notices frames that vanished whole, which a decoder conceals, as a gap in a steady rate."""

    def __init__(self, indexed: bool) -> None:
        self._indexed = indexed  # an index lists every frame, so its gaps are the camera's own
        self._times: deque[int] = deque(maxlen=_STEADY_FRAMES)
        self._lost = False

    def affect(self, pts: int, is_key: bool) -> bool:
        """Whether the next frame in display order may be predicted from a lost one."""
        if not self._indexed and len(self._times) == _STEADY_FRAMES:
            steps = [later - earlier for earlier, later in pairwise(self._times)]
            self._lost |= max(steps) < 1.5 * min(steps) < pts - self._times[-1]
        self._times.append(pts)
        self._lost &= not is_key
        return self._lost


class _Decoder:
    """Holds packets undecoded, and drops those that a later key frame makes needless."""

    def __init__(self, stream: Any, width_px: int, height_px: int) -> None:
        self.packets: deque[Any] = deque()  # None ends the stream
        self._codec = stream.codec_context
        self._codec.thread_type, self._codec.thread_count = "AUTO", 3
        self._size_px = {"width": width_px, "height": height_px}
        self._decoded: deque[tuple[int, Any, bool]] = deque()  # time, frame, and if it is smeared
        self._expected: list[int] = []  # a heap of the times of frames inside the decoder
        self._smeared = False  # from any damage until the next sound key frame
        self._converter = av.video.reformatter.VideoReformatter()
        self._restart = False

    def pass_over(self, pts: int) -> None:
        """Forget whatever only frames before `pts` need."""
        for index, packet in enumerate(self.packets):
            if index and packet is not None and packet.is_keyframe and packet.pts == pts:
                for _ in range(index):
                    self.packets.popleft()
                self._restart = True
                break
        while len(self.packets) > _MOST_UNDECODED:
            self._decode_next(pts)

    def pixels(self, pts: int, after_loss: bool) -> Pixels:
        """The frame shown at `pts`."""
        while self._decoded and self._decoded[0][0] < pts:
            self._decoded.popleft()
        while self.packets and (self._restart or not self._decoded):
            self._decode_next(pts)
        if not self._decoded or self._decoded[0][0] != pts:
            raise InputError("the picture is damaged and cannot be decoded")
        _, frame, smeared = self._decoded[0]
        frame = self._converter.reformat(frame, format="bgr24", **self._size_px)
        pixels = np.asarray(frame.to_ndarray(), np.uint8)
        if smeared or after_loss:
            raise SmearedError(pixels)
        return pixels

    def _decode_next(self, from_pts: int) -> None:
        if self._restart:
            self._codec.flush_buffers()
            self._decoded.clear()
            self._expected.clear()
            self._restart, self._smeared = False, True  # until the key frame proves sound
        packet = self.packets.popleft()
        if packet is not None and not packet.is_discard:
            heapq.heappush(self._expected, packet.pts)
        if packet is not None and packet.is_corrupt:
            return
        with suppress(av.FFmpegError):  # its frame then never comes, which is noticed below
            for frame in self._codec.decode(packet):
                if frame.pts is None:
                    continue
                while self._expected and self._expected[0] <= frame.pts:
                    self._smeared |= heapq.heappop(self._expected) < frame.pts
                self._smeared = frame.is_corrupt or (self._smeared and not frame.key_frame)
                if frame.pts >= from_pts:
                    self._decoded.append((frame.pts, frame, self._smeared))


def _unix_time_s(text: str) -> float | None:
    match = re.match(r"(\d{4})-(\d\d)-(\d\d)[T ](\d\d):(\d\d):(\d\d)(\.\d+)?", text)
    if match is None or int(match[1]) < 2000:  # a camera whose clock was never set
        return None
    year, month, day, hour, minute, second = map(int, match.groups()[:6])
    with suppress(ValueError):
        time = datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc)
        return time.timestamp() + float(match[7] or 0)
    return None
