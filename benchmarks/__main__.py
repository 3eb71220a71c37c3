"""Every benchmark, and then each figure beside its target: `python -m benchmarks [NAME...]`."""

import re
import subprocess
import sys

NAMES = ("commands", "binning", "segmentation", "fitting", "imaging", "population", "size", "gpu")


def main() -> None:
    results = []
    for name in sys.argv[1:] or NAMES:
        print(f"\n== {name}", flush=True)
        command = [sys.executable, "-u", "-m", f"benchmarks.{name}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as running:
            for line in running.stdout:
                print(line, end="", flush=True)
                if re.search(r": (met|MISSED)\)$|NOT RUN", line):
                    results.append(f"{name:13} {line.strip()}")
        if running.returncode:
            results.append(f"{name:13} FAILED, with status {running.returncode}")
    print("\n== In short", *results, sep="\n")
    sys.exit(any("FAILED" in each for each in results))


if __name__ == "__main__":
    main()
