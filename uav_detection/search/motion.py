"""Why a contact seems to move during a pass: a drifting pose, a wrong ground height, or a walk.

Ground that lies lower or higher than assumed makes a fixed spot slide along the aircraft's own way.
That parallax measures the spot's true height, which matters most with no elevation model.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uav_detection.geo.frames import Floats
from uav_detection.geo.projection import Projection
from uav_detection.search.matching import squared_sigmas
from uav_detection.search.spots import (
    CLOCK,
    LEAN,
    PLACE,
    TURN_M2,
    Spots,
    along_rays_m2,
    at_level_m,
    lean,
)

CIRCLE = np.array([1.0, 0.0, 1.0])

_POSITION_DRIFT_S, _ATTITUDE_DRIFT_S = 45.0, 3.0  # how long an error takes to wander off
_STEADY_ATTITUDE_SHARE = 0.5  # the rest may be new in any frame
_SPEED_SIGMA_M_S = 0.8
_LONGEST_SPAN_S = 10.0
# Still, on ground as sure as was thought; still, on ground far from there; walking.
_LOG_PRIORS = np.log([0.8, 0.05, 0.15])
_MOST_SLIDE = 0.8  # of the aircraft's own way, which would put the ground five times as far down
_MOST_DROP_HEIGHTS = 3.0


class Explanation(NamedTuple):
    """If still, the spot lies `drop_m` below its assumed level, with variance `drop_m2`."""

    drop_m: Floats
    drop_m2: Floats
    walking: Floats
    """The probability that it is not still."""


def drift_m2(then: Floats, now: Projection, waited_s: Floats) -> tuple[Floats, Floats]:
    """How far the pose's errors may have moved spots since `then`, and the change in their lean."""
    sigmas = now.view.sigmas
    turned = lean(then[:, PLACE], now) - then[:, LEAN]
    height_m = now.camera_enu_m[2] - then[:, 2]
    round_m2 = (sigmas.heading_rad * height_m * np.hypot(turned[:, 0], turned[:, 1])) ** 2
    round_m2 += 2 * sigmas.horizontal_m**2 * (1 - np.exp(waited_s / -_POSITION_DRIFT_S))
    renewed = 2 - 2 * _STEADY_ATTITUDE_SHARE * np.exp(waited_s / -_ATTITUDE_DRIFT_S)
    return renewed[:, None] * then[:, TURN_M2] + round_m2[:, None] * CIRCLE, turned


def can_measure(drop_m: Floats, spots: Spots, level_m: Floats) -> NDArray[np.bool_]:
    """False once the aircraft has sunk so near the assumed level that any drop looks the same."""
    height_m = np.maximum(spots.projection.camera_enu_m[2] - level_m, 0.1)
    return drop_m <= _MOST_DROP_HEIGHTS * height_m


def explain(first: Floats, spots: Spots, level_m: Floats, level_m2: Floats) -> Explanation:
    """Weigh the causes of the step from each track's first trace to its spot in this frame.

    `level_m` is the assumed height, and `level_m2` [N, 2] its variance on a usual and a bad day.
    """
    span_s = spots.traces[:, CLOCK] - first[:, CLOCK]
    gone_m = at_level_m(spots.traces, level_m) - at_level_m(first, level_m)
    noise_m2, turned = drift_m2(first, spots.projection, span_s)
    noise_m2 += 2 * spots.scatter_m2[:, :3]

    # gone = -turned * slide + noise, where the slide is the drop as the present height sees it.
    squared, determinants = squared_sigmas(gone_m, noise_m2)
    ee, en, nn = noise_m2.T
    east, north = turned.T / determinants
    east, north = nn * east - en * north, ee * north - en * east
    sharpness = east * turned[:, 0] + north * turned[:, 1]
    pull = -(east * gone_m[:, 0] + north * gone_m[:, 1])
    narrowing = 1 + sharpness * level_m2.T
    slides_m2 = level_m2.T / narrowing
    slides_m = pull * slides_m2

    walk_m2 = (_SPEED_SIGMA_M_S * np.minimum(span_s, _LONGEST_SPAN_S)) ** 2
    walker_m2 = noise_m2 + along_rays_m2(turned, level_m2[:, 0])[:, :3] + walk_m2[:, None] * CIRCLE
    walked, walker_determinants = squared_sigmas(gone_m, walker_m2)
    costs = np.empty((3, len(first)))
    costs[:2] = squared - pull * slides_m + np.log(narrowing * determinants)
    costs[2] = walked + np.log(walker_determinants)
    logs = _LOG_PRIORS[:, None] - costs / 2
    usual, bad, walking = np.exp(np.maximum(logs - logs.max(axis=0), -300))

    bad_share = bad / (usual + bad)
    apart_m = slides_m[1] - slides_m[0]
    slide_m2 = slides_m2[0] + bad_share * (np.minimum(slides_m2[1], level_m2[:, 0]) - slides_m2[0])
    slide_m2 += bad_share * (1 - bad_share) * apart_m**2
    height_m = np.maximum(spots.projection.camera_enu_m[2] - level_m, 0.1)
    stretch = 1 / (1 - np.minimum((slides_m[0] + bad_share * apart_m) / height_m, _MOST_SLIDE))
    return Explanation(
        height_m * (stretch - 1), slide_m2 * stretch**4, walking / (usual + bad + walking)
    )
