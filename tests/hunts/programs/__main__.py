"""From tests/: python -m hunts.programs FIRST LAST [--no-fixes] [--save FOLDER]"""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

from hunts.programs.trial import run_trial, summary

from symnet import diagnosis
from symnet.checks import conclusion


def main():
    parser = argparse.ArgumentParser(description="Check generated programs, and list those judged wrongly or unknown.")
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("last", type=int, help="the last seed, which is included")
    parser.add_argument("--no-fixes", action="store_true", help="skip the search for the line and the patch")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="keep the listed programs here")
    options = parser.parse_args()
    if options.no_fixes:
        conclusion._diagnose = diagnosis.Reruns = lambda *args: None  # The forked child inherits this.
    importlib.import_module("sympy.tensor.tensor")  # Once here, and not in each child.
    trials = []
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.first, options.last + 1):
            trials.append(trial := run_trial(seed, folder))
            if trial.failure or trial.report.verdict == "unknown":
                print(trial, flush=True)
                if options.save:
                    options.save.mkdir(parents=True, exist_ok=True)
                    (options.save / f"program_{seed}.py").write_text(trial.program.text, encoding="utf-8")
    print(summary(trials))
    return int(any(trial.failure for trial in trials))


if __name__ == "__main__":
    sys.exit(main())
