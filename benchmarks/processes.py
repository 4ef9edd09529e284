"""Does a population scale over processes? Each is pinned to a core of its own (Linux only)."""

import os
import socket

from benchmarks import harness, population
from benchmarks.workloads import WORKLOADS

TOOLS = {"jaxnn": 2, "jaxnn, one process": 1}


def measure(case: str, port: int, processes: int, rank: int) -> harness.Row:
    import jax

    if processes > 1:
        address = f"127.0.0.1:{port}"
        jax.distributed.initialize(
            address,
            processes,
            rank,
            coordinator_bind_address=address,
            cluster_detection_method="deactivate",
            initialization_timeout=60,
        )
    work = WORKLOADS[case]
    data, members = work.data(), list(range(len(work.hidden)))
    return harness.cold_and_warm(lambda: population.train(work, data, members), 1)[0]


def main() -> None:
    options = harness.parser(__doc__, ["mixed widths"], TOOLS).parse_args()
    rows, cores = [], sorted(os.sched_getaffinity(0))
    for case in options.cases:
        for tool in options.tools:
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", 0))
                port = probe.getsockname()[1]
            started = [
                harness.start_fresh(
                    measure,
                    case,
                    port,
                    TOOLS[tool],
                    rank,
                    prefix=["taskset", "-c", str(cores[rank])],
                )
                for rank in range(TOOLS[tool])
            ]
            slowest = max(map(harness.result_of, started), key=lambda row: row["warm_s"])
            rows.append({"case": case, "tool": tool} | slowest)
    harness.add_ratios(rows)
    harness.report(rows, options.json)


if __name__ == "__main__":
    main()
