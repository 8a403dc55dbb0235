"""How many planted faults does a default run of opconform catch, and how many do torch's OpInfo samples?"""

import argparse
import json
import sys
from fnmatch import fnmatchcase
from pathlib import Path

from default_runs import is_caught, rounds, run_round
from planted import FAULTS
from tabulate import tabulate


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0], help="none: score OpInfo alone")
    parser.add_argument(
        "--only", metavar="GLOB", action="append", help="a name (op/flaw) or a kind; repeatable"
    )
    parser.add_argument("--jobs", type=int, help="passed to opconform")
    parser.add_argument("--examples", type=int, help="passed to opconform; 0 leaves the cases of every seed")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every verdict and finding")
    parser.add_argument("--verbose", action="store_true", help="list each fault with its findings")
    parser.add_argument("--no-opinfo", action="store_true", help="score opconform alone")
    arguments = parser.parse_args()
    passed = {"--jobs": arguments.jobs, "--examples": arguments.examples}
    arguments.flags = [f"{flag}={value}" for flag, value in passed.items() if value is not None]
    arguments.faults = [
        fault
        for fault in FAULTS
        if any(
            fnmatchcase(text, glob) for glob in arguments.only or ["*"] for text in (fault.name, fault.kind)
        )
    ]
    if not arguments.faults:
        parser.error("--only matches no fault")
    return arguments


def share(part, whole):
    return f"{part} of {whole} ({part / whole:.1%})" if whole else "none"


def describe(fault, findings):
    print(f"{'caught' if is_caught(fault, findings) else 'MISSED'}  {fault.name}  [{fault.checks}]")
    for each in findings:
        also = f" (also {', '.join(each['also'])})" if each["also"] else ""
        print(f"        {each['check']}: {each['symptom']}{also}, when {each['when']}")
        print(f"            {each['call']}")


def run_seed(seed, arguments):
    """The findings by fault name, and whether every run did its job."""
    faults, found, is_complete = arguments.faults, {}, True
    for group in rounds(faults):
        findings, trouble = run_round(group, seed, arguments.flags)
        found |= findings
        if trouble:
            is_complete = False
            print(trouble, file=sys.stderr)
        for fault in group:
            if arguments.verbose or not is_caught(fault, found[fault.name]):
                describe(fault, found[fault.name])
    caught = [fault for fault in faults if is_caught(fault, found[fault.name])]
    single = sum(len(found[fault.name]) == 1 for fault in caught)
    print(f"seed {seed}: caught {share(len(caught), len(faults))}; exactly one finding for {single}")
    return found, is_complete


def has_stable_ids(fault, by_seed):
    ids = {frozenset(each["id"] for each in found[fault.name]) for found in by_seed.values()}
    return len(ids) == 1 and all(ids)


def table(faults, by_seed, by_opinfo):
    def row(label, group):
        caught = [sum(is_caught(fault, found[fault.name]) for fault in group) for found in by_seed.values()]
        covered = [by_opinfo[fault.name] for fault in group if fault.name in by_opinfo]
        opinfo = [f"{sum(map(bool, covered))} of {len(covered)}"] if by_opinfo else []
        return [label, len(group), *caught, *opinfo]

    kinds = dict.fromkeys(fault.kind for fault in faults)
    rows = [row(kind, [fault for fault in faults if fault.kind == kind]) for kind in kinds]
    headers = ["kind", "faults", *(f"seed {seed}" for seed in by_seed), *(["OpInfo"] if by_opinfo else [])]
    return tabulate([*rows, row("all", faults)], headers, tablefmt="github")


def main():
    arguments = parse_arguments()
    sys.stdout.reconfigure(line_buffering=True)
    faults = arguments.faults
    runs = {seed: run_seed(seed, arguments) for seed in arguments.seeds}
    by_seed = {seed: found for seed, (found, _) in runs.items()}
    if len(by_seed) > 1:
        stable = sum(has_stable_ids(fault, by_seed) for fault in faults)
        print(f"same finding ids on every seed: {share(stable, len(faults))}")

    by_opinfo = {}
    if not arguments.no_opinfo:
        import opinfo  # takes seconds to import

        by_opinfo = opinfo.score(faults)
        if arguments.verbose:
            for name, test in by_opinfo.items():
                print(f"OpInfo  {name}: {test or 'missed'}")
        print(
            f"OpInfo: caught {share(sum(map(bool, by_opinfo.values())), len(by_opinfo))} in the ops it covers"
        )
    print(f"\n{table(faults, by_seed, by_opinfo)}")

    if arguments.json:
        records = [
            {
                "name": fault.name,
                "kind": fault.kind,
                "checks": fault.checks.split(),
                "caught": {seed: is_caught(fault, found[fault.name]) for seed, found in by_seed.items()},
                "findings": {seed: found[fault.name] for seed, found in by_seed.items()},
                **({"opinfo": by_opinfo[fault.name]} if fault.name in by_opinfo else {}),
            }
            for fault in faults
        ]
        arguments.json.write_text(json.dumps(records, indent=1) + "\n")
    return 0 if all(is_complete for _, is_complete in runs.values()) else 2


if __name__ == "__main__":
    sys.exit(main())
