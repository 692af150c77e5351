"""One labelled scene: ground, people, and a camera's flaws over both."""

from dataclasses import replace

import cv2
import numpy as np

from uav_detection.sim.figures import POSES, Sprite, Sun, draw_person, paste
from uav_training.compose.ground import Field, Rng, noise, wild_ground
from uav_training.compose.materials import Materials, Picture

SIDE_PX = 640
GSD_M_PER_PX = (0.036, 0.056)
BOX_MARGIN_M = 0.08
"""People who label aerial photos leave about this much around a body."""
MIN_CONTRAST = 38
"""Distance in BGR levels."""

Box = tuple[float, float, float, float]


def compose_scene(rng: Rng, materials: Materials) -> tuple[bytes, list[Box]]:
    """A JPEG and the xyxy boxes of the people in it."""
    gsd_m_per_px, sun = rng.uniform(*GSD_M_PER_PX), Sun.random(rng)
    ground, shadow = wild_ground(rng, materials, SIDE_PX, gsd_m_per_px, sun)
    leaves = noise(rng, SIDE_PX, rng.uniform(5, 16), 0.7)
    for _ in range(rng.integers(8)):
        scrap = _scrap(rng, materials, gsd_m_per_px, sun)
        paste(ground, scrap, *rng.uniform(0, SIDE_PX, 2))

    boxes: list[Box] = []
    places_px: list[Field] = []
    for _ in range(rng.integers(6, 20)):
        place_px = rng.uniform(8, SIDE_PX - 8, 2)
        if places_px and rng.random() < 0.22:  # someone's companion
            place_px = (places_px[-1] + rng.normal(0, 1 / gsd_m_per_px, 2)).clip(8, SIDE_PX - 8)
        if any(np.hypot(*(place_px - other)) < 0.6 / gsd_m_per_px for other in places_px):
            continue
        shaded = float(shadow[int(place_px[1]), int(place_px[0])])
        light = replace(sun, strength=0.1) if shaded > 0.6 else sun
        sprite = _person(rng, materials, gsd_m_per_px, light)
        sprite = _blend_in(rng, sprite, sun.darken(np.array(shaded)), leaves)
        if not _stands_out(ground, sprite, place_px):
            continue
        margin_px = np.array([-1, -1, 1, 1]) * BOX_MARGIN_M / gsd_m_per_px
        box = np.clip(paste(ground, sprite, *place_px) + margin_px, 0, SIDE_PX)
        boxes.append(tuple(box.round(1).tolist()))
        places_px.append(place_px)
    return _photograph(rng, ground), boxes


def _person(rng: Rng, materials: Materials, gsd_m_per_px: float, sun: Sun) -> Sprite:
    kind = rng.random()
    cutouts = materials.wild_people if kind < 0.08 else materials.town_people
    if kind > 0.38 or not cutouts:
        pose = POSES[rng.choice(3, p=(0.38, 0.27, 0.35))]
        return draw_person(rng, gsd_m_per_px, pose, sun=sun, tilt_deg=rng.triangular(0, 25, 55))
    bgra = cutouts[rng.integers(len(cutouts))]
    if rng.random() < 0.4:
        bgra = bgra[..., [*rng.permutation(3), 3]]
    return _lay(rng, bgra, rng.uniform(0.9, 1.9) / gsd_m_per_px, sun)


def _scrap(rng: Rng, materials: Materials, gsd_m_per_px: float, sun: Sun) -> Sprite:
    """Litter, or a lump of other ground pasted as cut-outs are, so that a seam is no clue."""
    patches = materials.wild_ground + materials.town_ground
    y, x = np.mgrid[-1:1:32j, -1:1:32j]
    lump = np.hypot(x, y * rng.uniform(1, 2.5)) + 0.16 * noise(rng, 32, 12) < 0.65
    lump[14:18, 14:18] = True
    if patches and rng.random() < 0.7:
        bgr, length_m = patches[rng.integers(len(patches))][:32, :32], rng.uniform(0.5, 1.8)
    else:
        colour = rng.uniform(200, 255) - rng.uniform(0, 170, 3) * (rng.random() < 0.5)
        bgr, length_m = np.broadcast_to(colour, (32, 32, 3)), rng.uniform(0.12, 0.36)
    return _lay(rng, np.dstack([bgr, lump * 255]), length_m / gsd_m_per_px, sun)


def _lay(rng: Rng, bgra: Picture, length_px: float, sun: Sun) -> Sprite:
    """A cut-out at any angle and the given length, with a shadow."""
    layers = bgra[:, :: rng.choice([-1, 1])].astype(np.float32)
    layers[..., 3] /= 255
    layers[..., :3] *= layers[..., 3:] * rng.uniform(0.85, 1.3)
    length_in_px = max(cv2.boundingRect((bgra[..., 3] > 0).astype(np.uint8))[2:])
    side_px = int(length_px * 1.5) + 16
    centre_px = np.array(layers.shape[1::-1]) / 2
    turn = cv2.getRotationMatrix2D(centre_px, rng.uniform(0, 360), 2 * length_px / length_in_px)
    turn[:, 2] += side_px - centre_px
    layers = cv2.warpAffine(layers, turn, (2 * side_px, 2 * side_px))
    layers = cv2.resize(layers, (side_px, side_px), interpolation=cv2.INTER_AREA)
    alpha = np.ascontiguousarray(layers[..., 3])
    shift = np.column_stack([np.eye(2), -sun.direction[:2] * length_px * rng.uniform(0.05, 0.25)])
    shadow = cv2.GaussianBlur(cv2.warpAffine(alpha, shift, (side_px, side_px)), (0, 0), 0.9)
    return Sprite.from_layers(layers[..., :3], alpha, sun.darken(shadow))


def _blend_in(rng: Rng, sprite: Sprite, shade_bgr: Field, leaves: Field) -> Sprite:
    """Shade the figure as its spot is shaded, soften it, and sometimes half hide it in leaves."""
    through, added = sprite.through, sprite.added_bgr * shade_bgr * rng.uniform(0.9, 1.3)
    if rng.random() < 0.5:
        sigma_px = rng.uniform(0.3, 0.7)
        through, added = (cv2.GaussianBlur(layer, (0, 0), sigma_px) for layer in (through, added))
    shown: Field = np.array(rng.uniform(0.82, 1.0))
    if rng.random() < 0.22:
        top, left = rng.integers(SIDE_PX // 2, size=2)
        gaps = leaves[top : top + through.shape[0], left : left + through.shape[1], None]
        shown = shown * np.clip((gaps + rng.uniform(0.6, 1.4)) * 3, 0, 1)
    return replace(sprite, through=1 - shown * (1 - through), added_bgr=added * shown)


def _stands_out(ground: Field, sprite: Sprite, place_px: Field) -> bool:
    """Whether anyone could see the figure there. Labelling the invisible teaches false alarms."""
    left, top, right, bottom = sprite.box_xyxy_px
    size_px = (right - left, bottom - top)
    behind = cv2.getRectSubPix(ground, size_px, place_px.tolist())
    box = np.s_[top:bottom, left:right]
    change = np.linalg.norm(behind * (sprite.through[box] - 1) + sprite.added_bgr[box], axis=-1)
    clutter = float(np.linalg.norm(behind.std((0, 1))))
    return bool(np.percentile(change, 80) > max(MIN_CONTRAST, 1.25 * clutter))


def _photograph(rng: Rng, scene: Field) -> bytes:
    """Haze, motion blur or sharpening, and compression down to that of a video link."""
    haze = rng.uniform(0, 0.35) * (rng.random() < 0.5)
    scene = scene + haze * (np.array([165, 150, 145], np.float32) * rng.uniform(0.8, 1.15) - scene)
    flaw = rng.random()
    if flaw < 0.12:
        streak = np.zeros((5, 5), np.float32)
        x, y = rng.integers(-2, 3, 2).tolist()
        cv2.line(streak, (2, 2), (2 + x, 2 + y), 1)
        scene = cv2.filter2D(scene, -1, streak / streak.sum())
    elif flaw < 0.55:
        scene = scene + rng.uniform(-0.8, 0.9) * (scene - cv2.GaussianBlur(scene, (0, 0), 1))
    quality = rng.integers(30, 70) if rng.random() < 0.2 else rng.integers(80, 98)
    chroma = (cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)
    options = [cv2.IMWRITE_JPEG_QUALITY, int(quality)]
    options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, chroma[rng.integers(2)]]
    return cv2.imencode(".jpg", np.clip(scene, 0, 255).astype(np.uint8), options)[1].tobytes()
