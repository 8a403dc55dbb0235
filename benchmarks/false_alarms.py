"""Runs sound targets on many seeds, and lists every distinct finding for a reader to judge."""

import argparse
import json
import subprocess
import sys
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", default=["ops", "torch"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--examples", type=int, default=2500)
    parser.add_argument("--out", type=Path, default=Path("build/false-alarms"))
    arguments = parser.parse_args()
    for target in arguments.targets:
        # After the first seed, the baseline lets through only what is unlike every finding so far.
        baseline = arguments.out / f"{target}.json"
        baseline.unlink(missing_ok=True)
        for seed in arguments.seeds:
            out = arguments.out / f"{target}-{seed}"
            command = [sys.executable, "-m", "opconform", "run", target, "--seed", seed, "--out", out]
            command += ["--examples", arguments.examples, "--baseline", baseline, "--update-baseline"]
            subprocess.run(list(map(str, command)), check=True, capture_output=True)
            report = json.loads((out / "report.json").read_text())
            new = [finding for finding in report["findings"] if not finding["known"]]
            cases = sum(op["cases"] for op in report["ops"])
            print(f"{target}, seed {seed}: {cases:,} cases, {len(new)} new findings", flush=True)
            for finding in new:
                print(f"  {out / finding['repro']}: {finding['summary']}, when {finding['when']}", flush=True)


if __name__ == "__main__":
    main()
