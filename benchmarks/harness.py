"""What the benchmarks share: a fresh process for each measurement, the table and the JSON file."""

import argparse
import importlib.metadata
import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import joblib

Row = dict[str, Any]

CORES = joblib.cpu_count()
_RESULT = "result: "
# A disk cache would hide compilation, and a pinned BLAS kernel would slow the peers.
_UNSET = ("JAX_COMPILATION_CACHE_DIR", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def parser(
    description: str | None, cases: Iterable[str], tools: Iterable[str]
) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--json", type=Path, help="also write the rows to this file")
    made.add_argument("--cases", nargs="+", default=list(cases), help="default: %(default)s")
    made.add_argument("--tools", nargs="+", default=list(tools), help="default: %(default)s")
    return made


def start_fresh(
    function: Callable[..., Row], *arguments: Any, prefix: Sequence[str] = ()
) -> subprocess.Popen[str]:
    """Starts `function(*arguments)`, from the running benchmark's module, in a new process."""
    module = sys.modules[function.__module__].__spec__.name
    code = (
        f"import json, sys, {module} as module; "
        f"print({_RESULT!r} + json.dumps(module.{function.__name__}(*json.loads(sys.argv[1]))))"
    )
    environment = {name: value for name, value in os.environ.items() if name not in _UNSET}
    command = [*prefix, sys.executable, "-c", code, json.dumps(arguments)]
    return subprocess.Popen(
        command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )


def result_of(process: subprocess.Popen[str]) -> Row:
    """The process's row. A peer that is not installed gives a row that says so."""
    output, errors = process.communicate()
    if not process.returncode:
        return json.loads(output.rpartition(_RESULT)[2].splitlines()[0])
    if "ModuleNotFoundError" not in errors:
        raise RuntimeError(errors)
    return {"cold_s": None, "warm_s": None, "note": errors.strip().splitlines()[-1]}


def in_fresh_process(function: Callable[..., Row], *arguments: Any) -> Row:
    row = result_of(start_fresh(function, *arguments))
    print(
        *arguments,
        {k: v for k, v in row.items() if not isinstance(v, list)},
        file=sys.stderr,
        flush=True,
    )
    return row


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def cold_and_warm(work: Callable[[], Any], repeats: int = 3) -> tuple[Row, Any]:
    """The time of the first call and the median time of later ones, and the first result."""
    cold, result = timed(work)
    warm = sorted(timed(work)[0] for _ in range(repeats))
    return {"cold_s": cold, "warm_s": warm[len(warm) // 2]}, result


def hardware() -> str:
    import jax

    processor = platform.processor() or platform.machine()
    if (info := Path("/proc/cpuinfo")).exists():
        fields = dict(
            map(str.strip, line.partition(":")[::2]) for line in info.read_text().splitlines()
        )
        processor = fields.get("model name", processor) + (
            ", AVX-512" * ("avx512f" in fields.get("flags", ""))
        )
    devices = f"{jax.device_count()} x {jax.devices()[0].device_kind}"
    versions = ", ".join(
        f"{name} {importlib.metadata.version(name)}" for name in ("jax", "scikit-learn")
    )
    python = f"Python {platform.python_version()}"
    return f"{processor}, {CORES} cores; JAX on {devices}; {python}, {versions}"


def print_table(rows: list[Row]) -> None:
    def text(value: Any) -> str:
        return f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)

    columns = list(
        dict.fromkeys(k for row in rows for k, v in row.items() if not isinstance(v, list))
    )
    lines = [columns, *([text(row.get(column)) for column in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("| " + " | ".join(map(str.ljust, line, widths)) + " |")
    print()


def report(rows: list[Row], path: Path | None) -> None:
    """Prints the rows under a line on the hardware, and writes them to `path` if there is one."""
    machine = hardware()
    print(machine, end="\n\n")
    print_table(rows)
    if path:
        path.write_text(json.dumps([row | {"hardware": machine} for row in rows], indent=1))


def add_ratios(rows: list[Row]) -> None:
    """Adds how many times longer each tool takes than jaxnn in the same case."""
    ours = {row["case"]: row for row in rows if row["tool"] == "jaxnn"}
    for row in rows:
        for kind in ("cold", "warm"):
            if row["case"] in ours and row[f"{kind}_s"]:
                row[f"{kind}_ratio"] = row[f"{kind}_s"] / ours[row["case"]][f"{kind}_s"]


def run_all(measure: Callable[..., Row], options: argparse.Namespace, *more: Any) -> list[Row]:
    """Measures each tool on each case in a fresh process, and reports."""
    rows = [
        {"case": case, "tool": tool} | in_fresh_process(measure, case, tool, *more)
        for case in options.cases
        for tool in options.tools
    ]
    add_ratios(rows)
    report(rows, options.json)
    return rows
