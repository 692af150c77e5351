"""What a model file says about itself, and the scale at which it wants to see an image."""

import math

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from uav_detection.errors import InputError

FORMAT_VERSION = 2
METADATA_KEY = "uav_detection"
PERSON_LENGTH_M = 1.7
MIN_INPUT_PX = 128
PAD_VALUE = 114
# Scales taken from telemetry snap to this many steps an octave (within 4.5%). A drone that bobs
# then keeps one input shape, which back ends plan for once, and 1 and 1/2 are hit exactly.
_SCALE_STEPS_PER_OCTAVE = 8


class _Versioned(BaseModel):
    format_version: int = FORMAT_VERSION


class ModelInfo(_Versioned):
    """The JSON under the `uav_detection` key of a model's ONNX metadata.

    Sizes in pixels are measured at the network's input, after scaling.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    class_names: tuple[str, ...] = Field(min_length=1)
    size_multiple_px: int = Field(default=32, ge=1, le=MIN_INPUT_PX)
    person_size_px: float = Field(default=34.0, gt=0)
    """The length of a 1.7 m person that the model knows best."""
    min_person_size_px: float = Field(default=12.0, gt=0)
    """Below this length, ground does not count as searched."""
    default_long_side_px: int = Field(default=1280, gt=0)
    min_default_scale: float = Field(default=0.5, gt=0)
    max_default_scale: float = Field(default=1.5, gt=0)
    max_scale: float = Field(default=2.0, gt=0)
    """The most that a known ground resolution may enlarge an image: more adds only cost."""
    tile_px: int = Field(default=2048, ge=2 * MIN_INPUT_PX, le=4096)
    """The longest side that goes through the network at once."""
    working_score: float = Field(default=0.3, gt=0, lt=1)
    nms_iou: float = Field(default=0.5, gt=0, le=1)
    any_angle: bool = False
    """It knows its objects however the picture is turned, so a second look pays."""
    precision: str = "fp32"
    licence: str = "unknown"

    @model_validator(mode="after")
    def _check_consistent(self) -> "ModelInfo":
        if self.min_default_scale > self.max_default_scale:
            raise ValueError("min_default_scale is above max_default_scale")
        if MIN_INPUT_PX % self.size_multiple_px or self.tile_px % self.size_multiple_px:
            raise ValueError(f"size_multiple_px must divide {MIN_INPUT_PX} and tile_px")
        return self

    @classmethod
    def parse(cls, text: str, source: str) -> "ModelInfo":
        """Read the metadata of the model file `source`, refusing a newer format."""
        try:
            version = _Versioned.model_validate_json(text).format_version
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{source} has model format {version}, and this release reads up to "
                    f"{FORMAT_VERSION}: update uav_detection"
                )
            return cls.model_validate_json(text)
        except ValidationError as error:
            faults = "; ".join(" ".join([*map(str, e["loc"]), e["msg"]]) for e in error.errors())
            raise InputError(f"{source} has damaged metadata ({faults}): export it again") from None

    @property
    def best_gsd_m_per_px(self) -> float:
        """The ground resolution at which a person has the size that the model knows best."""
        return PERSON_LENGTH_M / self.person_size_px

    def scale_for(self, width_px: int, height_px: int, gsd_m_per_px: float | None = None) -> float:
        """The factor by which to resize an image, from its ground resolution if that is known."""
        if gsd_m_per_px is None:
            scale = self.default_long_side_px / max(width_px, height_px)
            return min(max(scale, self.min_default_scale), self.max_default_scale)
        if not 0 < gsd_m_per_px < math.inf:
            raise InputError(f"metres per pixel must be a number above 0, not {gsd_m_per_px}")
        octaves = math.log2(min(gsd_m_per_px / self.best_gsd_m_per_px, 2 * self.max_scale))
        steps = round(octaves * _SCALE_STEPS_PER_OCTAVE)
        return min(math.pow(2, steps / _SCALE_STEPS_PER_OCTAVE), self.max_scale)
