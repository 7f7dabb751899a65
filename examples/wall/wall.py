"""Heat soaking into a thick wall. It knows nothing of stochcal: wall.in goes in, wall.out out."""

import math
from pathlib import Path

DEPTHS_MM, MINUTES = (0, 10, 20, 40), range(5, 65, 5)


def warming(
    depth: float, seconds: float, flux: float, conductivity: float, capacity: float
) -> float:
    """The rise in temperature of a half-space under a constant flux."""
    reach = 2 * math.sqrt(conductivity / capacity * seconds)
    z = depth / reach
    return flux * reach / conductivity * (math.exp(-z * z) / math.sqrt(math.pi) - z * math.erfc(z))


pairs = (line.split("=") for line in Path("wall.in").read_text().splitlines())
given = {name.strip(): float(number) for name, number in pairs}
with Path("wall.out").open("w") as out:
    for minute in MINUTES:
        print(f"STEP {minute} min", file=out)
        for depth in DEPTHS_MM:
            rise = warming(depth / 1000, 60 * minute, **given)
            print(f"  PROBE {depth:3d} mm  T= {20 + rise:.6E}", file=out)
