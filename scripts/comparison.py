"""The command line of benchmarks that repeat over tables and seeds, and their cache of rivals' accuracy."""

import argparse
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import rivals
from tables import Lines, load_table, print_table

SEEDS = (101, 102, 103)


@dataclass(frozen=True)
class Options:
    data_dir: Path | None
    chosen_seeds: list[int] | None
    chosen_tables: list[str] | None
    cache: Path
    rivals: Path
    rivals_only: bool
    limit: float
    trees: int

    def seeds(self, default: Sequence[int] = SEEDS) -> Sequence[int]:
        return self.chosen_seeds or default

    def tables(self, names: Sequence[str]) -> list[str]:
        chosen = [name for name in names if name in (self.chosen_tables or names)]
        if not chosen:
            raise SystemExit(f"--table names none of this check's tables: {', '.join(names)}")
        return chosen

    def load(self, name: str) -> pd.DataFrame:
        if self.data_dir is None:
            raise SystemExit(f"the table {name} needs --data-dir")
        return load_table(self.data_dir, name)

    def cached(self, key: Sequence[object], measure: Callable[[], Any]) -> Any:
        """A rival's accuracy, which is measured once. Never for a time, which holds only within its run."""
        file = self.cache / f"{'-'.join(map(str, key)).replace(' ', '-')}.json"
        if not file.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(measure()))
        return json.loads(file.read_text())


def run_comparisons(about: str, *checks: Callable[[Options], Lines]) -> None:
    by_name = {check.__name__: check for check in checks}
    parser = argparse.ArgumentParser(description=about, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("names", nargs="*", metavar="CHECK", help=f"of {', '.join(by_name)} (default: all)")
    add("--data-dir", type=Path, metavar="DIR", help="the public tables")
    add("--seeds", dest="chosen_seeds", type=int, nargs="+", metavar="N", help="default: 101 102 103")
    add("--table", dest="chosen_tables", nargs="+", action="extend", metavar="NAME", help="only these")
    add(
        "--cache",
        type=Path,
        default=rivals.DEFAULT_ENVIRONMENT.with_name("accuracy"),
        metavar="DIR",
        help="keeps the rivals' accuracy; empty it when a table or a rival changes",
    )
    add("--rivals", type=Path, default=rivals.DEFAULT_ENVIRONMENT, metavar="DIR", help="Flower's environment")
    add("--rivals-only", action="store_true", help="leave driftpeer out, as to fill the cache")
    add("--limit", type=float, default=300, metavar="SECONDS", help="for real peers to learn (default: 300)")
    add("--trees", type=int, default=100, metavar="N", help="in MOA's forest (default: 100, as in MOA)")
    given = vars(parser.parse_args())
    names = given.pop("names") or list(by_name)
    if unknown := [name for name in names if name not in by_name]:
        parser.error(f"there is no check {unknown[0]}: choose from {', '.join(by_name)}")
    for name in names:
        print_table(by_name[name](Options(**given)))
