"""Seeded flights in headless Gazebo, each with a link outage and an obstacle that the map lacks."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterator

from common import Report, parser


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--flights", type=int, default=10, help="On each kind of map")
    arguments = flags.parse_args()
    maps = {
        "Generated cities": [],
        "nav2_warehouse": [arguments.data / "rosmaps/nav2_warehouse/warehouse.yaml"],
    }

    def rows() -> Iterator[tuple[object, ...]]:
        for name, words in maps.items():
            results = []
            for seed in range(1, arguments.flights + 1):
                options = f"--seed {seed} --headless --json --real-time-factor 3".split()
                done = subprocess.run(
                    [sys.executable, "-m", "offload_tools", "fly", *words, *options],
                    capture_output=True,
                    text=True,
                )
                print(name, seed, done.stdout.strip() or done.stderr, file=sys.stderr, flush=True)
                results += [json.loads(done.stdout)] if done.stdout else []
            reached, replans = (
                sum(result[key] for result in results) for key in ("reached", "replans")
            )
            yield (
                name,
                f"{reached} of {arguments.flights}",
                min(r["min_clearance_m"] for r in results),
                replans,
            )

    Report(arguments.out, "flights").table(
        ("Map", "Reached", "Least clearance, m", "Replans"), rows()
    )


if __name__ == "__main__":
    main()
