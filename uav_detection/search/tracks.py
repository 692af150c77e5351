"""The numbers kept for each located contact, and how sightings and passes are fused into them.

A pass lasts while a spot stays in view. Within one, the pose's errors are taken to last, so only
the scatter from frame to frame averages away. Between passes they may have lasted or not, so the
covariance is the weighted mean of the passes' own, which is enough in either case.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from uav_detection.geo.frames import Floats
from uav_detection.search import evidence, motion
from uav_detection.search.spots import (
    CLOCK,
    CROSSING,
    FACTORS,
    LEVEL,
    LEVEL_M2,
    MEAN_LEAN,
    PLACE,
    SCATTER_M2,
    SHARED,
    SUMS_SIZE,
    TRACE_SIZE,
    TURN_M2,
    WEIGHT,
    Spots,
    along_rays_m2,
    products,
    spread_m2,
)

Tracks = NDArray[Any]
Indices = NDArray[np.intp]

_FRESH_PASS_HANDICAP = 0.5
_VELOCITY_SPAN_S = (1.0, 8.0)
_SURELY_WALKING = 0.99
_ALL_FACTORS = np.ones(FACTORS)

TRACK = np.dtype(
    [
        # What lasts between passes. The position and the counts include the pass under way.
        ("id", "i8"),
        ("announced", "?"),
        ("moving", "?"),
        ("sightings", "i4"),
        ("misses", "i4"),
        ("last_frame", "i8"),
        ("past_worth", "f8"),
        ("past_looks", "f8"),
        ("past_weight", "f8"),
        ("past_enu_m", "f8", 3),
        ("past_cov_m2", "f8", 4),
        ("past_clock_s", "f8"),
        ("velocity_m_s", "f8", 2),
        ("total_weight", "f8"),
        ("enu_m", "f8", 3),
        ("cov_m2", "f8", 4),
        # The pass under way. A provisional contact may yet turn out to be an earlier one.
        ("provisional", "?"),
        ("changed", "?"),
        ("hits", "i4"),
        ("frames_away", "i4"),
        ("first_frame", "i8"),
        ("worth", "f8"),
        ("looks", "f8"),
        ("walking", "f8"),  # a probability, which stays at 1 once it is sure
        ("drop_m", "f8"),  # how far below the assumed ground it lies, if it is still
        ("drop_m2", "f8"),
        ("pass_enu_m", "f8", 3),
        ("pass_cov_m2", "f8", 4),
        ("sums", "f8", SUMS_SIZE),
        ("first", "f8", TRACE_SIZE),
        ("last", "f8", TRACE_SIZE),
    ],
    align=True,
)
LASTING_BYTES = TRACK.fields["provisional"][1]  # type: ignore[index]


def as_bytes(tracks: Tracks) -> NDArray[np.uint8]:
    """A [N, bytes] view. NumPy copies these many times faster than it copies field by field."""
    return tracks.view(np.uint8).reshape(len(tracks), TRACK.itemsize)


def joined(*parts: Tracks) -> Tracks:
    return np.concatenate([as_bytes(part) for part in parts]).view(TRACK).ravel()


def add_sightings(seen: Tracks, spots: Spots, frame_id: int) -> None:
    """Fuse spot i into track i. The look itself is counted elsewhere."""
    first = seen["sums"][:, WEIGHT] == 0
    seen["first"][first] = spots.traces[first]
    seen["first_frame"][seen["hits"] == 0] = frame_id
    seen["last"], seen["last_frame"] = spots.traces, frame_id
    seen["hits"] += 1
    seen["sightings"] += 1
    seen["worth"] += spots.worth
    seen["sums"] += spots.sums
    means = seen["sums"] / seen["sums"][:, :1]
    _judge_motion(seen, spots, means)

    up_m, leans = means[:, LEVEL] - seen["drop_m"], means[:, MEAN_LEAN]
    still_m = np.column_stack([means[:, CROSSING] - leans * up_m[:, None], up_m])
    still_m2 = products(means[:, SHARED].reshape(-1, 3, FACTORS)) @ _ALL_FACTORS
    still_m2 += means[:, SCATTER_M2] / seen["sums"][:, :1] + along_rays_m2(leans, seen["drop_m2"])
    # A walker is where last seen. While either could be true, the radius reaches for the other.
    moving, walking = seen["moving"][:, None], seen["walking"]
    doubt_m2 = (
        products((spots.enu_m - still_m)[:, :, None])[:, :, 0]
        * np.minimum(walking, 1 - walking)[:, None]
    )
    seen["pass_enu_m"] = np.where(moving, spots.enu_m, still_m)
    seen["pass_cov_m2"] = np.where(moving, spots.cov_m2, still_m2) + doubt_m2
    _fuse(seen)


def _judge_motion(seen: Tracks, spots: Spots, means: Floats) -> None:
    first = seen["first"]
    drop_m, drop_m2, walking = motion.explain(first, spots, means[:, LEVEL], means[:, LEVEL_M2])
    measurable = motion.can_measure(seen["drop_m"], spots, means[:, LEVEL])
    np.copyto(seen["drop_m"], drop_m, where=measurable)
    np.copyto(seen["drop_m2"], drop_m2, where=measurable)
    sure = (seen["walking"] == 1) | (walking > _SURELY_WALKING)
    seen["walking"] = np.maximum(walking, sure)
    seen["moving"] = seen["walking"] > 0.5
    span_s = spots.traces[:, CLOCK, None] - first[:, CLOCK, None]
    timed = span_s >= _VELOCITY_SPAN_S[0]
    np.divide(spots.enu_m[:, :2] - first[:, :2], span_s, out=seen["velocity_m_s"], where=timed)
    if (stale := sure & (span_s[:, 0] > _VELOCITY_SPAN_S[1])).any():
        first[stale] = spots.traces[stale]


def levels(tracks: Tracks, more_misses: Floats | float = 0.0) -> Floats:
    """Each contact's evidence. One clear pass is enough, since cover hides people from others."""
    worth, looks = tracks["worth"], tracks["looks"] + more_misses
    overall = evidence.level(
        worth + tracks["past_worth"], looks + tracks["past_looks"], tracks["sightings"]
    )
    return np.maximum(overall, evidence.level(worth, looks, tracks["hits"]) - _FRESH_PASS_HANDICAP)


def end_pass(tracks: Tracks, rows: Indices) -> None:
    """Fold the pass under way into the past."""
    ended = tracks.take(rows)
    _retire_position(ended)
    ended["past_worth"] += ended["worth"]
    ended["past_looks"] += ended["looks"]
    as_bytes(ended)[:, LASTING_BYTES:] = 0
    ended["changed"] = True
    as_bytes(tracks)[rows] = as_bytes(ended)


def absorb(tracks: Tracks, old: Indices, new: Indices) -> None:
    """Make provisional tracks the present pass of the earlier contacts that they really are."""
    earlier, later = tracks.take(old), tracks.take(new)
    _retire_position(earlier)  # It has a pass under way if its trail was only briefly lost.
    for name in (
        "id",
        "announced",
        "past_worth",
        "past_looks",
        "past_enu_m",
        "past_cov_m2",
        "past_clock_s",
    ):
        later[name] = earlier[name]
    later["past_weight"] = earlier["past_weight"] * ~earlier["moving"]
    later["sightings"] += earlier["sightings"]
    # The earlier contact counted these same looks, as misses.
    later["misses"] = np.maximum(earlier["misses"] - later["hits"], 0)
    later["worth"] += earlier["worth"]
    later["hits"] += earlier["hits"]
    least_looks = np.minimum(later["hits"], evidence.MOST_LOOKS_PER_PASS)
    later["looks"] = np.maximum(np.maximum(later["looks"], earlier["looks"]), least_looks)
    later["provisional"], later["changed"] = False, True
    _fuse(later)
    as_bytes(tracks)[old] = as_bytes(later)


def reopened(tracks: Tracks) -> Tracks:
    """Turn contacts' whole past into a pass under way."""
    tracks["hits"], tracks["worth"], tracks["looks"] = (
        tracks["sightings"],
        tracks["past_worth"],
        tracks["past_looks"],
    )
    tracks["past_worth"] = tracks["past_looks"] = tracks["past_weight"] = 0
    tracks["pass_enu_m"], tracks["pass_cov_m2"] = tracks["enu_m"], tracks["cov_m2"]
    # Its rays are not stored, so its position starts afresh from the next sighting.
    tracks["last"][:, PLACE], tracks["last"][:, TURN_M2] = tracks["enu_m"], tracks["cov_m2"][:, :3]
    return tracks


def pass_weight(cov_m2: Floats, worth: Floats) -> Floats:
    """A pass's say in a position. The square keeps a vague pass from widening a sharp radius."""
    return evidence.trust(worth, 3) / spread_m2(cov_m2) ** 2


def _fuse(tracks: Tracks) -> None:
    past_m, past_m2, cov_m2 = tracks["past_enu_m"], tracks["past_cov_m2"], tracks["pass_cov_m2"]
    weight = pass_weight(cov_m2, tracks["worth"])
    tracks["total_weight"] = total = weight + tracks["past_weight"] * ~tracks["moving"]
    share = (weight / total)[:, None]
    tracks["enu_m"] = past_m + share * (tracks["pass_enu_m"] - past_m)
    tracks["cov_m2"] = past_m2 + share * (cov_m2 - past_m2)


def _retire_position(tracks: Tracks) -> None:
    tracks["past_enu_m"], tracks["past_cov_m2"] = tracks["enu_m"], tracks["cov_m2"]
    tracks["past_weight"] = tracks["total_weight"]
    np.copyto(tracks["past_clock_s"], tracks["last"][:, CLOCK], where=tracks["hits"] > 0)
