"""Time `ctc-tool score` against py-ctcmetrics's `ctc_evaluate`: whole processes, on all cores.

    python -m benchmarks.scoring RES GT

Both compute the challenge's measures and no others. Exits with 1 unless ctc-tool is at least ten
times faster and uses less memory.
"""

import argparse
import sys
from operator import truediv

from benchmarks.usage import ResourceUsage, measure_command
from ctc_tool.utils.parallel import count_usable_cores

MEASURES = ["--seg", "--det", "--tra", "--lnk", "--ct", "--tf", "--bc", "3", "--cca"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("result")
    parser.add_argument("truth")
    parser.add_argument("--runs", type=int, default=1)
    arguments = parser.parse_args()
    result, truth, runs = arguments.result, arguments.truth, arguments.runs
    peer_options = ["--res", result, "--gt", truth, "-n", str(count_usable_cores()), *MEASURES]
    tool_usage = measure_command("ctc-tool", "score", result, truth, "--json", runs=runs)
    peer_usage = measure_command("ctc_evaluate", *peer_options, runs=runs)
    ratio = ResourceUsage(*map(truediv, peer_usage, tool_usage))
    print(f"| {count_usable_cores()} cores | Seconds | CPU seconds | Peak MB |\n|---|---|---|---|")
    rows = {"`ctc-tool score`": tool_usage, "`ctc_evaluate`": peer_usage, "Ratio": ratio}
    for name, usage in rows.items():
        print(f"| {name} | {' | '.join(f'{value:.1f}' for value in usage)} |")
    sys.exit(0 if ratio.seconds >= 10 and ratio.megabytes > 1 else 1)


if __name__ == "__main__":
    main()
