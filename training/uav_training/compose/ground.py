"""Wild ground with nobody on it, full of what detectors mistake for people.

Rocks, scrub and dead wood are drawn into a height map, so that they shade and shadow one another
as real ones do.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from uav_detection.sim.figures import Sun
from uav_detection.sim.ground import generate_ground
from uav_training.compose.materials import Materials

Field = NDArray[Any]
Rng = np.random.Generator

EARTH_BGR = (
    *((70, 120, 100), (60, 105, 70), (95, 140, 135), (110, 150, 170), (135, 170, 190)),
    *((80, 105, 140), (70, 95, 155), (120, 125, 130), (60, 75, 85), (150, 160, 165)),
    *((105, 125, 120), (120, 130, 150), (225, 218, 215)),
)
LEAF_BGR = (
    *((40, 85, 55), (45, 70, 50), (60, 115, 85), (70, 135, 125), (85, 105, 95), (60, 90, 80)),
    *((55, 90, 130), (100, 105, 120), (60, 150, 170), (70, 80, 95)),
)
STONE_BGR = (
    *((205, 203, 202), (175, 170, 168), (160, 150, 146), (225, 225, 228), (150, 160, 175)),
    *((185, 180, 190), (110, 110, 112), (165, 185, 200), (75, 72, 72)),
)
WOOD_BGR = ((60, 75, 95), (150, 155, 165), (195, 200, 205), (40, 45, 55), (110, 140, 170))


def noise(rng: Rng, side_px: int, size_px: float, roughness: float = 0.55) -> Field:
    """Fractal noise of unit variance whose largest features are about `size_px` across."""
    field = np.zeros((2, 2), np.float32)
    cells, weight = side_px / size_px, 1.0
    while weight > 0.04 and len(field) < side_px:
        count = min(int(cells) + 2, side_px)
        field = cv2.resize(field, (count, count), interpolation=cv2.INTER_CUBIC)
        field += weight * rng.standard_normal((count, count), np.float32)
        cells, weight = cells * 2.1, weight * roughness
    field = cv2.resize(field, (side_px, side_px), interpolation=cv2.INTER_CUBIC)
    return (field - field.mean()) / field.std()


def wild_ground(
    rng: Rng, materials: Materials, side_px: int, gsd_m_per_px: float, sun: Sun
) -> tuple[Field, Field]:
    """Float BGR ground, and how much of each pixel is in shadow."""
    colour = _cover(rng, materials, side_px, gsd_m_per_px)
    for _ in range(rng.choice(3, p=(0.45, 0.4, 0.15))):
        edge = noise(rng, side_px, rng.uniform(40, 300), rng.uniform(0.5, 0.8))
        share = np.clip((edge - rng.uniform(0, 1)) * rng.uniform(0.7, 5), 0, 1)[..., None]
        colour += share * (_cover(rng, materials, side_px, gsd_m_per_px) - colour)
    if rng.random() < 0.25:
        share = _track(rng, side_px, gsd_m_per_px)[..., None]
        colour += share * (_stone_paint(rng, side_px) * rng.uniform(0.9, 1.15) - colour)
    height_m = np.zeros((side_px, side_px), np.float32)
    clutter = 1.0 if rng.random() < 0.7 else 0.25
    kinds = (_outcrops, 0.5), (_boulders, 0.65), (_scrub, 0.7), (_scrub, 0.35), (_wood, 0.35)
    natural = [(draw, chance * clutter) for draw, chance in kinds]
    for draw, chance in (*natural, (_posts, 0.25)):
        if rng.random() < chance:
            top_m, paint = draw(rng, side_px, gsd_m_per_px)
            share = cv2.GaussianBlur((top_m > height_m).astype(np.float32), (0, 0), 0.5)
            colour += share[..., None] * (paint - colour)
            height_m = np.maximum(height_m, top_m)
    return _light(rng, colour, height_m / gsd_m_per_px, sun)


def _tint(rng: Rng, palette_bgr: tuple[tuple[int, int, int], ...]) -> Field:
    colour = np.array(palette_bgr[rng.integers(len(palette_bgr))]) * rng.uniform(0.8, 1.15)
    return (colour + rng.normal(0, 4, 3)).astype(np.float32)


def _mottled(rng: Rng, side_px: int, first: Field, second: Field, grain: float) -> Field:
    share = np.clip(0.3 + 0.5 * noise(rng, side_px, rng.uniform(10, 120), 0.7), 0, 1)[..., None]
    texture = np.exp(grain * noise(rng, side_px, rng.uniform(2, 9), rng.uniform(0.6, 1.1)))
    return (first + share * (second - first)) * texture[..., None]


def _cover(rng: Rng, materials: Materials, side_px: int, gsd_m_per_px: float) -> Field:
    """Flat ground cover: a real patch, turned, mirrored and perhaps recoloured, or a made one."""
    kind = rng.random()
    patches = materials.town_ground if kind < 0.64 else materials.built_ground
    patches = materials.wild_ground if kind < 0.35 else patches
    if kind > 0.9:
        return generate_ground(int(rng.integers(2**31)), side_px, gsd_m_per_px).astype(np.float32)
    if kind > 0.78 or not patches:
        tints = _tint(rng, EARTH_BGR), _tint(rng, EARTH_BGR)
        return _mottled(rng, side_px, *tints, rng.uniform(0.04, 0.22))
    patch = patches[rng.integers(len(patches))]
    tiled = cv2.copyMakeBorder(patch, side_px, side_px, side_px, side_px, cv2.BORDER_REFLECT_101)
    centre_px = side_px + rng.uniform(0, len(patch), 2)
    turn = cv2.getRotationMatrix2D(centre_px, rng.uniform(0, 360), rng.uniform(0.72, 1.3))
    turn[:, 2] += side_px / 2 - centre_px
    colour = cv2.warpAffine(tiled, turn, (side_px, side_px), flags=cv2.INTER_CUBIC)
    colour = colour.astype(np.float32)
    if rng.random() < 0.4:
        return colour
    mean = np.array(cv2.mean(patch)[:3], np.float32)
    contrast = float(np.clip(rng.uniform(12, 38) / (patch[..., 1].std() + 1), 0.7, 2.6))
    wanted = mean + rng.random() * (_tint(rng, EARTH_BGR) - mean)
    return np.clip((colour - mean) * contrast + wanted, 0, 255)


def _stone_paint(rng: Rng, side_px: int) -> Field:
    stone = _tint(rng, STONE_BGR)
    return _mottled(rng, side_px, stone, stone * rng.uniform(0.6, 1), rng.uniform(0.03, 0.14))


def _track(rng: Rng, side_px: int, gsd_m_per_px: float) -> Field:
    """How much of each pixel lies on a winding path or road."""
    y, x = np.mgrid[:side_px, :side_px].astype(np.float32) - side_px / 2
    heading_rad = rng.uniform(0, 7)
    aside_px = x * float(np.cos(heading_rad)) + y * float(np.sin(heading_rad))
    aside_px += rng.uniform(0, 50) * noise(rng, side_px, 500, 0.2) + rng.uniform(-150, 150)
    aside_px += rng.uniform(0, 3) * noise(rng, side_px, 15)
    inside_px = rng.uniform(0.5, 4) / gsd_m_per_px - np.abs(aside_px)
    return np.clip(inside_px / rng.uniform(1, 8), 0, 1)


def _outcrops(rng: Rng, side_px: int, gsd_m_per_px: float) -> tuple[Field, Field]:
    """Bedrock that breaks through the soil, split by cracks."""
    size_px = rng.uniform(0.4, 2.5) / gsd_m_per_px
    rock = noise(rng, side_px, size_px, rng.uniform(0.35, 0.65))
    rock += rng.uniform(0.3, 1) * noise(rng, side_px, 200) - rng.uniform(-0.5, 1.7)
    whole = np.clip(np.abs(noise(rng, side_px, size_px, 0.4)) * rng.uniform(3, 9), 0, 1)
    top_m = np.sqrt(np.clip(rock, 0, None)) * whole * rng.uniform(0.1, 0.6)
    return top_m, _stone_paint(rng, side_px) * (0.55 + 0.45 * whole)[..., None]


def _places(rng: Rng, side_px: int, count: int) -> Field:
    """Points that gather in clumps."""
    clumps = rng.uniform(0, side_px, (rng.integers(3, 12), 2))
    spread = rng.normal(0, rng.uniform(30, 200), (count, 2))
    return (clumps[rng.integers(len(clumps), size=count)] + spread) % side_px


def _boulders(rng: Rng, side_px: int, gsd_m_per_px: float) -> tuple[Field, Field]:
    """Angular stones, from pebbles to a lying person's length."""
    count = int(np.exp(rng.uniform(2.5, 7)))
    top_m = np.zeros((side_px, side_px), np.float32)
    tone = np.ones_like(top_m)
    radii_m = np.sort(np.minimum(rng.uniform(0.06, 0.25) * (1 + rng.pareto(1.8, count)), 1.1))
    for centre_px, radius_m in zip(_places(rng, side_px, count), radii_m, strict=True):
        corners = np.exp(1j * (np.arange(7) + rng.random(7)) * np.pi / 3.5) * rng.uniform(0.6, 1, 7)
        corners = corners.real + 1j * corners.imag * rng.uniform(0.35, 1)
        corners = corners * np.exp(1j * rng.uniform(0, 7)) * radius_m / gsd_m_per_px
        outline = [(centre_px + corners.view(float).reshape(-1, 2)).astype(np.int32)]
        cv2.fillPoly(top_m, outline, radius_m * rng.uniform(0.3, 1.1))
        cv2.fillPoly(tone, outline, rng.uniform(0.7, 1.15))
    top_m = cv2.GaussianBlur(top_m, (0, 0), rng.uniform(0.8, 2)) * (top_m > 0)
    top_m *= np.exp(0.18 * noise(rng, side_px, 9))
    return top_m, _stone_paint(rng, side_px) * tone[..., None]


def _scrub(rng: Rng, side_px: int, gsd_m_per_px: float) -> tuple[Field, Field]:
    """Tussocks, bushes or tree crowns, with gaps between their leaves."""
    width_m = float(np.exp(rng.uniform(-0.8, 1.6)))
    crown = noise(rng, side_px, width_m / gsd_m_per_px, rng.uniform(0.3, 0.55))
    crown += 0.5 * noise(rng, side_px, 250) - rng.uniform(0.2, 2.0)
    leaves = noise(rng, side_px, rng.uniform(2.5, 8), 0.8)
    solid = crown + rng.uniform(0.15, 0.6) * leaves > 0
    top_m = solid * (np.sqrt(np.clip(crown, 0.05, None)) * 0.5 * width_m * np.exp(0.13 * leaves))
    paint = _mottled(rng, side_px, _tint(rng, LEAF_BGR), _tint(rng, LEAF_BGR), 0.1)
    return top_m, paint * np.exp(rng.uniform(0.1, 0.3) * leaves)[..., None]


def _wood(rng: Rng, side_px: int, gsd_m_per_px: float) -> tuple[Field, Field]:
    """Logs, stumps and forked branches."""
    top = np.zeros((side_px, side_px), np.uint8)
    for start_px in _places(rng, side_px, int(rng.integers(3, 45))):
        thickness_m, heading_rad = float(np.exp(rng.uniform(-3, -0.9))), rng.uniform(0, 7)
        height_cm = thickness_m * 100 + rng.uniform(0, 60) * (rng.random() < 0.3)
        for _ in range(rng.integers(1, 7)):
            step_px = rng.uniform(0.05, 1.8) / gsd_m_per_px
            end_px = start_px + step_px * np.array([np.cos(heading_rad), np.sin(heading_rad)])
            ends = start_px.astype(int).tolist(), end_px.astype(int).tolist()
            cv2.line(top, *ends, height_cm, max(1, round(thickness_m / gsd_m_per_px)))
            start_px = end_px if rng.random() < 0.6 else start_px
            thickness_m, heading_rad = thickness_m * 0.7, heading_rad + rng.normal(0, 0.6)
    paint = _mottled(rng, side_px, _tint(rng, WOOD_BGR), _tint(rng, WOOD_BGR), 0.12)
    return top.astype(np.float32) / 100, paint


def _posts(rng: Rng, side_px: int, gsd_m_per_px: float) -> tuple[Field, Field]:
    """Fence posts, poles and bare trunks: upright like a person, and with as long a shadow."""
    top_m = np.zeros((side_px, side_px), np.float32)
    lean_px_per_m = rng.normal(0, 0.3, 2) / gsd_m_per_px
    for foot_px in rng.uniform(0, side_px, (rng.integers(2, 14), 2)):
        height_m, radius_px = rng.uniform(0.6, 3.5), rng.uniform(0.03, 0.13) / gsd_m_per_px
        for up_m in np.linspace(0.05, height_m, 40).tolist():
            centre_px = (foot_px + up_m * lean_px_per_m).astype(int).tolist()
            cv2.circle(top_m, centre_px, round(radius_px), up_m, cv2.FILLED)
    tints = _tint(rng, WOOD_BGR), _tint(rng, STONE_BGR)
    return top_m, _mottled(rng, side_px, *tints, 0.1)


def _light(rng: Rng, colour: Field, height_px: Field, sun: Sun) -> tuple[Field, Field]:
    x, y, z = sun.direction.tolist()
    smooth_px = cv2.GaussianBlur(height_px, (0, 0), 0.8)
    slope_y, slope_x = np.gradient(smooth_px)
    facing = (z - x * slope_x - y * slope_y) / np.sqrt(1 + slope_x**2 + slope_y**2) / z

    # Each pass doubles how far towards the sun the horizon has been looked for.
    horizon_px, level = smooth_px, float(np.hypot(x, y))
    for reach_px in (1, 2, 4, 8, 16, 32):
        shift = np.array([[1, 0, -x / level * reach_px], [0, 1, -y / level * reach_px]])
        moved_px = cv2.warpAffine(horizon_px, shift, height_px.shape)
        horizon_px = np.maximum(horizon_px, moved_px - reach_px * z / level)
    shadow = np.clip((horizon_px - smooth_px) / 1.5, 0, 1)
    shadow = cv2.GaussianBlur(shadow, (0, 0), 0.6 if sun.strength > 0.35 else 2.5)
    if rng.random() < 0.2:  # Tall trees or a cliff, out of the picture.
        canopy = noise(rng, len(shadow), rng.uniform(80, 400), rng.uniform(0.5, 0.75))
        shadow = np.maximum(shadow, np.clip((canopy - rng.uniform(-0.3, 0.9)) * 5, 0, 1))
    hollow_px = np.clip(cv2.GaussianBlur(height_px, (0, 0), 3) - height_px, 0, None)
    open_sky = 1 - rng.uniform(0.2, 0.6) * np.tanh(hollow_px / 4)
    unlit = 1 - (1 - shadow) * np.clip(0.35 + 0.65 * facing, 0, 1.3)
    return colour * sun.darken(unlit) * open_sky[..., None], shadow
