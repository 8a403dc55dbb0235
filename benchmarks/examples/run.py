"""Checks torch's ops and modules from one sample each: is there a verdict, an alarm, and a catch?"""

import argparse
import json
import os
import pickle
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import torch
from samples import results_in, samples
from tabulate import tabulate

from opconform.harness.errors import UsageError
from opconform.harness.run.unit import OpChecker
from opconform.harness.settings import Settings

TARGET = str(Path(__file__).with_name("target.py"))
_CASES_FOR_A_FAULT = 10


def has_gradient(function, example):
    results = [each for each in results_in(function(*example)) if each.requires_grad]
    leaves = [each for each in results_in(example) if each.requires_grad]
    try:
        found = torch.autograd.grad(results, leaves, list(map(torch.rand_like, results)), allow_unused=True)
    except RuntimeError:
        return False
    return any(each is not None and each.nan_to_num().any() for each in found)


def outcome(checker, name):
    try:
        unit = checker.check(name)
    except UsageError as error:
        return {"status": "error", "checks": [], "words": [str(error)]}
    return {
        "status": unit.result.status,
        "checks": [each.check for each in unit.findings],
        "words": [f"{each.severity}: {each.summary}, when {each.when}: {each.call}" for each in unit.findings]
        + [each.text for each in unit.result.gaps],
        "notes": [each.text for each in unit.notes],
        "cases": unit.result.cases,
    }


def measure(name, sample, whole, capped):
    started = time.monotonic()
    row = {"name": name, "sound": outcome(whole, f"{name}_sound")}
    if row["sound"]["status"] in ("pass", "partial", "fail"):
        for kind in ["value"] + ["gradient"] * has_gradient(*sample):
            row[kind] = outcome(capped, f"{name}_{kind}")
    return row | {"seconds": round(time.monotonic() - started, 1)}


def table(rows):
    counts = {"ops": Counter(), "modules": Counter()}
    for row in rows:
        count = counts["modules" if row["name"][0].isupper() else "ops"]
        count["tried"] += 1
        count["a verdict"] += "value" in row
        count["torch's own fails"] += row["sound"]["status"] == "fail"
        for kind in row.keys() & {"value", "gradient"}:
            count[f"{kind} faults"] += 1
            count[f"{kind} faults caught"] += kind in row[kind]["checks"]
    return tabulate([{"": name, **count} for name, count in counts.items()], "keys", tablefmt="github")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these")
    parser.add_argument("--ops", type=int, default=100)
    parser.add_argument("--modules", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0, help="picks the ops and modules")
    parser.add_argument("--max-cases", type=int, help="for torch's own")
    parser.add_argument("--out", type=Path, default=Path("build/examples.jsonl"))
    arguments = parser.parse_args()
    everything = samples()
    shuffled = random.Random(arguments.seed).sample(sorted(everything), len(everything))
    ops, modules = ([name for name in shuffled if name[0].isupper() == kind] for kind in (False, True))
    print(f"there are samples of {len(ops)} ops and {len(modules)} modules", flush=True)
    names = arguments.names or ops[: arguments.ops] + modules[: arguments.modules]
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    rows = []
    with tempfile.NamedTemporaryFile() as file, arguments.out.open("w") as out:
        Path(file.name).write_bytes(pickle.dumps({name: everything[name] for name in names}))
        os.environ["SAMPLES"] = file.name
        whole = OpChecker(Settings(TARGET, max_cases=arguments.max_cases))
        capped = OpChecker(Settings(TARGET, max_cases=_CASES_FOR_A_FAULT))
        for name in names:
            rows.append(row := measure(name, everything[name], whole, capped))
            print(json.dumps(row), file=out, flush=True)
            missed = [kind for kind in row.keys() & {"value", "gradient"} if kind not in row[kind]["checks"]]
            print(f"{name}: {row['sound']['status']}, {row['seconds']} s", *(f"MISSED {m}" for m in missed))
            print("".join(f"    {each}\n" for each in row["sound"]["words"]), end="", flush=True)
        whole.close()
        capped.close()
    print(table(rows))


if __name__ == "__main__":
    main()
