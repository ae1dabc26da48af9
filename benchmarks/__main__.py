"""Print a Markdown table of our time and memory against the peers. Exit 1 if a target is missed."""

import argparse
import pkgutil
import sys
import time
from importlib import import_module

import benchmarks
from benchmarks.harness import TABLE_HEADER, Case, format_table_row, run_case
from benchmarks.inputs import MissingInputError


def find_cases(names: list[str], include_wide: bool) -> list[Case]:
    """Collect the `CASES` of all modules, filtered by module names or case name prefixes."""
    cases = []
    for module in pkgutil.iter_modules(benchmarks.__path__):
        if module.name == "__main__":
            continue
        for case in getattr(import_module(f"benchmarks.{module.name}"), "CASES", ()):
            is_enabled = include_wide or not case.wide or case.name in names
            is_selected = not names or module.name in names or case.name.startswith(tuple(names))
            if is_enabled and is_selected:
                cases.append(case)
    return cases


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help="module names or case name prefixes")
    parser.add_argument("--wide", action="store_true", help="add synthetic inputs of other shapes")
    parser.add_argument("--list", action="store_true", help="list the cases without running them")
    parser.add_argument("--rounds", type=int, default=3, help="minimum number of timing rounds")
    parser.add_argument("--cpu-time", action="store_true", help="measure this process's CPU time")
    options = parser.parse_args()

    cases = find_cases(options.names, options.wide)
    if not cases:
        parser.error(f"no case matches {' '.join(options.names)}; see --list --wide")
    if options.list:
        for case in cases:
            print(f"{case.name:36} {case.description}")
        return 0

    print(TABLE_HEADER, flush=True)
    clock = time.process_time if options.cpu_time else time.perf_counter
    exit_code = 0
    for case in cases:
        try:
            result = run_case(case, max(1, options.rounds), clock)
        except (MissingInputError, ModuleNotFoundError) as error:
            row = f"| {case.description} | | | | {case.target:g}× | | not run: {error} |"
            exit_code = 1
        else:
            row = format_table_row(result)
            if result.failures:
                exit_code = 1
        print(row, flush=True)
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
