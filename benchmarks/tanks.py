"""A synthetic simulator for timing: two leaky tanks in series, under a random inflow.

It needs only the standard library as a program: `tanks.py STEPS NOISE SEED OUTPUT PARAMETER...`.
"""

import csv
import math
import random
import sys
from pathlib import Path

RANGES = {"inflow": (0.5, 2), "upper_leak": (0.5, 3), "lower_leak": (0.3, 2), "period": (2.5, 4)}
COLUMNS = ["state", "time", "value"]


def levels(theta: list[float], steps: int, noise: float, seed: int) -> list[tuple]:
    (inflow, upper_leak, lower_leak, period), rng = theta, random.Random(seed)
    step, upper, lower, rows = 8 / steps, 1.0, 0.5, []
    for index in range(steps):
        time = round((index + 1) * step, 6)
        supply = inflow * (1 + math.sin(2 * math.pi * time / period))
        upper += (supply / upper_leak - upper) * -math.expm1(-upper_leak * step)
        upper += noise * math.sqrt(step) * rng.gauss()
        lower += (upper_leak * upper / lower_leak - lower) * -math.expm1(-lower_leak * step)
        rows += [("upper", time, upper), ("lower", time, lower)]
    return rows


if __name__ == "__main__":
    steps, noise, seed, output, *theta = sys.argv[1:]
    with Path(output).open("w") as file:
        rows = levels(list(map(float, theta)), int(steps), float(noise), int(seed))
        csv.writer(file).writerows([COLUMNS, *rows])
