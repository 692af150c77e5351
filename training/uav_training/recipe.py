"""A recipe: the network, data, augmentation and schedule of one training run, read from YAML."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from uav_detection.errors import InputError

RECIPES = Path(__file__).parent / "recipes"
MAX_BASES = 8

Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    """Part of a recipe. A misspelt key is an error."""

    model_config = ConfigDict(extra="forbid")


class Part(BaseModel):
    """A backbone, neck or head: its `type` in `nn.parts`, and that class's options."""

    model_config = ConfigDict(extra="allow")
    type: str

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Source(Section):
    """One labelled folder. A relative path starts at the folder given as `--data`."""

    path: str = "."
    share: PositiveFloat = 1.0
    """Its part of the crops, relative to the other sources."""
    scale: PositiveFloat = 1.0
    """Size of its objects in the crops relative to the pictures, before `augment.scale`."""


class Data(Section):
    train: list[Source] = Field(default=[Source()], min_length=1)
    val: str | None = None
    """Validation folder. Without one, `val_share` of the scenes are held out of training."""
    val_share: Annotated[float, Field(ge=0, lt=1)] = 0.15


class Augment(Section):
    crop_px: Annotated[int, Field(ge=32, multiple_of=32)] = 640
    fit: bool = False
    """Scale each picture's long side to `crop_px`, as YOLO does, instead of cropping natively."""
    scale: tuple[PositiveFloat, PositiveFloat] = (0.5, 1.5)
    stretch: Share = 0.0
    rotate_deg: Annotated[float, Field(ge=0, le=180)] = 0.0
    flip_horizontal: Share = 0.5
    flip_vertical: Share = 0.0
    on_object: Share = 0.0
    """Share of crops placed on an object; the others fall anywhere."""
    balance: Share = 0.5
    """0 picks that object uniformly, 1 picks every class equally often."""
    mosaic: Share = 0.0
    mixup: Share = 0.0
    cutmix: Share = 0.0
    copy_paste: Share = 0.0
    calm_share: Share = 0.1
    """The last part of the run, which has no mosaic, MixUp, CutMix or copy-paste."""
    hue: Share = 0.015
    saturation: Share = 0.7
    value: Share = 0.4
    contrast: Share = 0.0
    colour_cast: Share = 0.0
    blur: Share = 0.0
    noise: Share = 0.0
    min_box_px: PositiveFloat = 2.0
    """Boxes whose long side is shorter become ignored regions."""
    max_boxes: PositiveInt = 300


class Train(Section):
    epochs: PositiveInt = 100
    crops_per_epoch: PositiveInt | None = None
    """By default, one crop for each training picture."""
    minutes: PositiveFloat | None = None
    """Time budget: the schedule is squeezed so that its decay ends within it."""
    batch: PositiveInt = 16
    """Crops in each step, in each process."""
    optimizer: Literal["adamw", "adam", "sgd", "muon"] = "adamw"
    learning_rate: PositiveFloat = 1e-3
    backbone_rate_factor: PositiveFloat = 1.0
    momentum: Share = 0.9
    weight_decay: Annotated[float, Field(ge=0)] = 0.05
    schedule: Literal["cosine", "linear"] = "cosine"
    warmup_share: Share = 0.03
    warmup_momentum: Share | None = None
    """SGD's momentum at the start of the warm-up."""
    warmup_bias_rate: PositiveFloat | None = None
    """The biases' learning rate at the start of the warm-up, from which it falls."""
    final_rate_factor: Share = 0.01
    clip_norm: PositiveFloat = 10.0
    ema_decay: Share = 0.999
    validate_every: PositiveInt = 1
    patience: PositiveInt | None = None
    """Stop after this many validations with no better score."""
    mixed_precision: bool = True
    """BF16: on a GPU, or with `compile` on a CPU that has the instructions."""
    compile: bool = False
    seed: Annotated[int, Field(ge=0)] = 0


class Deploy(Section):
    """What the exported model tells the detector about itself."""

    person_size_px: PositiveFloat = 34
    min_person_size_px: PositiveFloat = 12
    default_long_side_px: PositiveInt = 1280
    min_default_scale: PositiveFloat = 0.5
    max_default_scale: PositiveFloat = 1.5
    working_score: Share = 0.3
    nms_iou: Share = 0.6
    licence: str = "unspecified"


class Recipe(Section):
    name: str
    classes: list[str] = Field(min_length=1)
    input_size_px: PositiveInt = 640
    """Side of the square input at which GFLOPs are counted."""
    backbone: Part
    neck: Part
    head: Part
    init: str | None = None
    """Weights to start from: a file, or the name of a shipped model."""
    data: Data = Data()
    augment: Augment = Augment()
    train: Train = Train()
    deploy: Deploy = Deploy()


def load_recipe(name_or_path: str | Path, overrides: Sequence[str] = ()) -> Recipe:
    """Read a built-in recipe or a YAML file, and apply overrides such as `train.epochs=5`."""
    try:
        settings = _read(str(name_or_path), Path(), MAX_BASES)
        for override in overrides:
            settings = _merge(settings, _parse_override(override))
        return Recipe.model_validate(settings)
    except yaml.YAMLError as error:
        raise InputError(f"recipe {name_or_path} is not valid YAML: {error}") from error
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
        raise InputError(f"recipe {name_or_path}: {'; '.join(faults)}") from error


def _read(name: str, folder: Path, bases_left: int) -> dict[str, Any]:
    """The file's settings over those of the recipe that it names as its `base`."""
    path = folder / name if (folder / name).is_file() else RECIPES / f"{name.lower()}.yaml"
    if not path.is_file():
        known = ", ".join(sorted(file.stem for file in RECIPES.glob("*.yaml")))
        raise InputError(f"no recipe {name!r}: give a YAML file or one of {known}")
    settings = yaml.safe_load(path.read_bytes())
    if not isinstance(settings, dict):
        raise InputError(f"recipe {path} must hold `key: value` lines")
    settings.setdefault("name", path.stem)
    if "base" not in settings:
        return settings
    if bases_left == 0:
        raise InputError(f"recipe {path}: `base` goes in a circle, or over {MAX_BASES} deep")
    return _merge(_read(str(settings.pop("base")), path.parent, bases_left - 1), settings)


def _parse_override(override: str) -> dict[str, Any]:
    keys, equals, text = override.partition("=")
    if not equals:
        raise InputError(f"override {override!r} must look like train.epochs=5")
    value = yaml.safe_load(text)
    for key in reversed(keys.strip().split(".")):
        value = {key: value}
    return dict(value)


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Merge nested settings. A part whose `type` changes drops the old type's options."""
    if changes.get("type", base.get("type")) != base.get("type"):
        return changes
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if nested else value
    return merged
