#!/usr/bin/env python3
"""What one member learns about another site's rows from all that it receives, when rows come slowly.

Example: scripts/attack_rows.py --data-dir data

The attacker runs a peer, knows the code, and has other rows of the same table. It is also handed every
record that the victim publishes, and the shared weights that each was fitted from: more than gossip shows.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before numpy loads: idle BLAS threads spin

import tempfile
from pathlib import Path

import click
import numpy as np

from peer.lab.datasets import segmentation
from peer.lab.eavesdrop import attack
from peer.scenario import Scenario


@click.command(help=__doc__)
@click.argument("tables", nargs=-1)
@click.option("--data-dir", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--peers", multiple=True, type=int, default=(2, 5, 20), show_default=True)
@click.option("--rows", default=1500, show_default=True, help="Rows to attack, for each line.")
@click.option("--rows-each", default=160, show_default=True, help="Rows that come to each site.")
@click.option("--rate", default=0.15, show_default=True, help="Rows for each site and cycle; 0 for one load.")
@click.option("--whole", is_flag=True, help="Seek rows in a site's last summaries, not in their steps.")
@click.option("--min-rows", default=16, show_default=True)
@click.option("--seed", default=101, show_default=True)
def main(
    tables: tuple[str, ...],
    data_dir: Path,
    peers: tuple[int, ...],
    rows: int,
    rows_each: int,
    rate: float,
    whole: bool,
    min_rows: int,
    seed: int,
) -> None:
    click.echo(
        "| Table | Peers | Picks the row | If the model gets it wrong | If it has a rare category "
        "| Unknown row's label | Known person's label | From the model alone |\n|---|" + "--:|" * 7
    )
    with tempfile.TemporaryDirectory() as scratch:
        for name in tables or ("magic", "spambase", "adult", "segmentation"):
            source = {"data": str(data_dir / f"{name}.csv"), "label": "class"}
            source = segmentation(data_dir, Path(scratch)) if name == "segmentation" else source
            for count in peers:
                found: list[np.ndarray] = []
                while sum(map(len, found)) < rows:
                    settings = {"peers": count, "rate": rate, "min_rows": min_rows, "seed": seed + len(found)}
                    settings["bulk"] = 0 if rate else rows_each
                    found.append(attack(Scenario(**source | settings | {"drift_every": 0}), rows_each, whole))
                all_ = np.concatenate(found)
                columns = [
                    all_["picked"],
                    all_["picked"][all_["wrong"]],
                    all_["picked"][all_["rare"]],
                    all_["label_unknown"],
                    all_["label_known"],
                    all_["label_guessed"],
                ]
                cells = [f"{cell.mean():.1%}" if len(cell) >= 20 else "" for cell in columns]
                cells[3] = (
                    f"{np.mean([columns[3][all_['label'] == k].mean() for k in set(all_['label'])]):.1%}"
                )
                click.echo(f"| {name} | {count} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
