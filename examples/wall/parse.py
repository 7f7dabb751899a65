"""From the program's own format to a table."""

from pathlib import Path

import pandas as pd


def read(folder: Path) -> pd.DataFrame:
    rows = []
    for words in map(str.split, (folder / "wall.out").read_text().splitlines()):
        if words[0] == "STEP":
            minute = float(words[1])
        else:
            rows.append((float(words[1]), minute, float(words[-1])))
    return pd.DataFrame(rows, columns=["depth", "minute", "value"])
