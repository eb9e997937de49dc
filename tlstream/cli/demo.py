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
    """Learn red wines' quality from white wines and a few reds.

    The demo's tables and report go in a folder beside the store, named after it. A second demo replaces the first.

    Example: tlstream demo --store runs/wine
    """
    from tlstream.demo.wine import Demo
    from tlstream.query.status import status
    from tlstream.report.facts import Facts, scored
    from tlstream.report.phrases import roughly
    from tlstream.store.store import Store

    wine = Demo(store, seed)
    print("Is a wine's quality 6 or more? (Wine Quality: Cortez, Cerdeira, Almeida, Matos and Reis, 2009.)")
    print(f"Source: {len(wine.white):,} labelled white wines. Target: {len(wine.stream):,} red wines, few labelled.")
    print("Starting Ray. The first run also compiles the kernels, which takes up to a minute.\n")
    print(f"Accuracy on {len(wine.held_out):,} other red wines, which the job never sees:")
    print(f"{'red labels':>10}{'tlstream':>11}{'white only':>13}{'red only':>11}{'labels saved':>15}", flush=True)
    logging.getLogger("tlstream").setLevel(logging.WARNING)
    for labels, ours, source_only, target_only, saved in wine.run():
        alone = "-" if target_only is None else f"{target_only:.1%}"
        print(f"{labels:10}{ours:11.1%}{source_only:13.1%}{alone:>11}{roughly(saved):15}", flush=True)
    print("\n'White only' is an SVM. 'Red only' is the better of an SVM and logistic regression, as a mean over")
    print("many draws of the labels. 'Labels saved' is how many more labels that needs to match tlstream.")
    print("The source matters most while labels are few: 'red only' catches up as they grow.")
    if score := scored(Facts.of(status(Store(store))["model"])):
        estimate = "{:.1%} (likely {:.1%} to {:.1%})".format(score["value"], *score["interval"])
        print(f"\nA real job has no rows to spare, so the report estimates that last {ours:.1%} from the job's own")
        print(f"{labels} labels, each held out in turn. It says {estimate}.")
    where, held_out, answers = (
        shlex.quote(str(path)) for path in (store, wine.folder / "held_out.csv", wine.folder / "answers.csv")
    )
    print(f"\nThe report is in {wine.report()}\n\nTry next:")
    print(f"  tlstream status {where}\n  tlstream predict {where} {held_out}")
    print(f"\nOr label more wines in a browser, and watch the score move. The tasters' answers are in {answers}.")
    print(f"  tlstream serve {where} --learn    # then open http://127.0.0.1:8000/label")
