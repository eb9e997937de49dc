"""`tlstream demo`."""

import logging
import shlex
from pathlib import Path
from typing import Annotated

import typer


def demo(
    store: Annotated[Path, typer.Option(help="The folder for the demo's snapshots.")] = Path("runs/wine"),
    seed: Annotated[int, typer.Option(min=0, help="Decides which red wines are held out, and which labelled.")] = 0,
) -> None:
    """Learn which red wines are good from white wines and a few tasted reds.

    The demo's tables and report go in a folder beside the store, named after it. A second demo replaces the first.

    Example: tlstream demo --store runs/wine
    """
    from tlstream.demo.wine import Demo

    wine = Demo(store, seed)
    print("Is a wine's quality 6 or more? (Wine Quality: Cortez, Cerdeira, Almeida, Matos and Reis, 2009.)")
    print(f"Source: {len(wine.white):,} labelled white wines. Target: {len(wine.stream):,} red wines, few labelled.")
    print("Starting Ray. The first run also compiles the kernels, which takes up to a minute.\n")
    print(f"Error on {len(wine.held_out):,} held-out red wines:")
    print(f"{'labels':>8}{'tlstream':>11}{'source only':>14}{'target only':>14}", flush=True)
    logging.getLogger("tlstream").setLevel(logging.WARNING)
    for labels, ours, source_only, target_only in wine.run():
        alone = "-" if target_only is None else f"{target_only:.1%}"
        print(f"{labels:8}{ours:11.1%}{source_only:14.1%}{alone:>14}", flush=True)
    where, job, held_out, todo = (
        shlex.quote(str(path))
        for path in (store, *(wine.folder / name for name in ("job.toml", "held_out.csv", "todo.csv")))
    )
    print(f"\nThe report is in {wine.report()}\n\nTry next:")
    print(f"  tlstream status {where}\n  tlstream predict {where} {held_out}\n  tlstream ask {where} -o {todo}")
    print(f"  tlstream run {job} --labels {todo}    # once you have filled in its 'good' column")
    print(f"  tlstream serve {where}")
