"""`uav-train compose`"""

from pathlib import Path
from typing import Annotated

import typer

from uav_training.compose.folder import compose_folder, gather_materials


def command(
    out: Annotated[Path, typer.Option(help="Folder for the scenes and their COCO labels.")],
    wild: Annotated[
        list[Path] | None,
        typer.Option(help="Labelled wilderness photos, about 2.5 cm a pixel. May be repeated."),
    ] = None,
    town: Annotated[
        list[Path] | None,
        typer.Option(help="Other labelled aerial pictures, such as VisDrone. May be repeated."),
    ] = None,
    ground: Annotated[
        list[Path] | None,
        typer.Option(help="Labelled wilderness at 5 to 10 cm a pixel, as ground. May be repeated."),
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=1_000_000)] = 1000,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Compose training scenes of real and drawn people on wild ground."""
    compose_folder(gather_materials(wild or [], town or [], ground or []), out, count, seed)
    print(f"{count} scenes in {out}")
