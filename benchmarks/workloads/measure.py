"""Runs `opconform run` with these arguments, and prints its time and the peak memory of all its processes."""

import contextlib
import subprocess
import sys
import time

import psutil


def memory_of(process):
    """Pages that several processes share count once."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                total += each.memory_full_info().pss
    return total


def main():
    start, peak = time.monotonic(), 0
    run = psutil.Popen([sys.executable, "-m", "opconform", "run", *sys.argv[1:]], stdin=subprocess.DEVNULL)
    while run.poll() is None:
        peak = max(peak, memory_of(run))
        time.sleep(0.3)
    print(f"{time.monotonic() - start:.0f} s, {peak / 1e9:.2f} GB at the peak")
    return run.returncode


if __name__ == "__main__":
    sys.exit(main())
