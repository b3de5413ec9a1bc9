"""Measures the CPU that `brooklet run` takes for a reading, with the Rust and the Python aggregate.

Both read the same file, and must give the same results. A run over one reading is subtracted, so
starting up does not count.
"""

import argparse
import json
import random
import resource
import statistics
import subprocess
import tempfile
from pathlib import Path

SDK = Path(__file__).resolve().parent
PIPELINES = {"Rust": SDK.parents[1] / "examples/sensors", "Python": SDK / "examples/sensors"}
START_MILLIS = 1_700_000_000_000
EVERY_MILLIS = 10
RUNS = 3


def write_readings(path: Path, count: int, sensors: int) -> None:
    chance = random.Random(1)
    with path.open("w") as file:
        for index in range(count):
            tick, sensor = divmod(index, sensors)
            reading = {
                "sensorId": f"PS{sensor:04}",
                "timestamp": START_MILLIS + tick * EVERY_MILLIS,
                "measurement": round(chance.uniform(0, 100), 3),
            }
            print(json.dumps(reading, separators=(",", ":")), file=file)


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(brooklet: str, pipeline: Path, readings: Path) -> tuple[float, list[dict[str, object]]]:
    """The CPU seconds of a run, and its results."""
    before = children_seconds()
    command = [brooklet, "run", str(pipeline), "--strict", "--key=sensorId", f"--input={readings}"]
    ran = subprocess.run(command, capture_output=True, text=True)
    if ran.returncode != 0:
        raise SystemExit(ran.stderr)
    return children_seconds() - before, [json.loads(line) for line in ran.stdout.splitlines()]


def measure(brooklet: str, folder: Path, count: int, sensors: int) -> dict[str, list[float]]:
    """Each language's microseconds a reading, run by run."""
    one, many = folder / "one.jsonl", folder / "many.jsonl"
    write_readings(one, 1, sensors)
    write_readings(many, count, sensors)
    micros: dict[str, list[float]] = {language: [] for language in PIPELINES}
    expected = None
    for language, pipeline in PIPELINES.items():
        run(brooklet, pipeline, one)  # Builds and compiles.
        for _ in range(RUNS):
            start_up, _ = run(brooklet, pipeline, one)
            seconds, results = run(brooklet, pipeline, many)
            expected = expected or results
            if results != expected or sum(int(str(r["count"])) for r in results) != count:
                raise SystemExit(f"{language}'s results are wrong")
            micros[language].append((seconds - start_up) / (count - 1) * 1e6)
    return micros


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("brooklet", help="the binary, built for release")
    parser.add_argument("--readings", type=int, default=500_000)
    args = parser.parse_args()
    if args.readings < 2:
        parser.error("--readings must be at least 2")
    print("| Sensors | Rust, µs of CPU a reading | Python | Python ÷ Rust |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for sensors in (10, 1000):
            runs = measure(args.brooklet, Path(folder), args.readings, sensors).values()
            shown = [f"{statistics.median(r):.1f} ({min(r):.1f} to {max(r):.1f})" for r in runs]
            rust, python = map(statistics.median, runs)
            print(f"| {sensors:,} | {' | '.join(shown)} | {python / rust:.0f} |", flush=True)


if __name__ == "__main__":
    main()
