"""Time the corpus readers on generated label files of the real corpora's sizes.

Run `python -m benchmarks.corpora` on Linux or macOS. It writes about 1 GB of temporary files.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from fera_pipeline.corpora.registry import read_corpus
from fera_pipeline.corpora.settings import CorpusSettings

RANDOM = np.random.default_rng(0)
STATS = """
import sys
from fera_pipeline.cli.main import main
main(standalone_mode=False)
assert not {"torch", "mlflow"} & set(sys.modules)
"""
AFFECTNET = """
import resource, sys
from fera_pipeline.corpora.registry import read_corpus
from fera_pipeline.corpora.settings import CorpusSettings
corpus = read_corpus(CorpusSettings(format="affectnet", root=sys.argv[1], landmarks=sys.argv[2]))
assert len(corpus.clips) == 450_000
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024))
"""


def measure_seconds(work):
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def run_python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def measure_fera17_stats(root):
    """Seconds for the whole command, on 487 files of 456 rows."""
    for index in range(487):
        rows = np.column_stack([np.arange(456), RANDOM.integers(0, 2, (456, 10))])
        path = root / f"FERA17_TR_F{index // 8:03d}_T{index % 8 + 1}.csv"
        np.savetxt(path, rows, "%d", ",", header="0,1,4,6,7,10,12,14,15,17,23", comments="")
    runs = [
        measure_seconds(lambda: run_python(STATS, "stats", root, "--format", "fera17"))
        for _ in range(3)
    ]
    median = np.median([seconds for seconds, _ in runs])
    yield "fera stats, 487 files, 222,072 rows (median of 3)", f"{median:.2f} s", "at most 3 s"


def measure_fer2013_loading(root):
    """Against pandas with a split of each row, on 35,887 rows."""
    texts = [" ".join(map(str, image)) for image in RANDOM.integers(0, 256, (500, 2304)).tolist()]
    with (root / "fer2013.csv").open("w") as file:
        file.write("emotion,pixels,Usage\n")
        file.writelines(f"{row % 7},{texts[row % 500]},Training\n" for row in range(35_887))

    def load_with_pandas():
        rows = pd.read_csv(root / "fer2013.csv")["pixels"]
        return np.stack([np.array(text.split(), np.uint8) for text in rows]).reshape(-1, 48, 48)

    reader_seconds, corpus = measure_seconds(
        lambda: read_corpus(CorpusSettings(format="fer2013", root=str(root)))
    )
    pandas_seconds, pixels = measure_seconds(load_with_pandas)
    assert np.array_equal(corpus.pixels, pixels)
    speedup = pandas_seconds / reader_seconds
    result = f"{speedup:.1f}x ({reader_seconds:.2f} s against {pandas_seconds:.2f} s)"
    yield "FER-2013 CSV against pandas and a split a row", result, "at least 5x"


def measure_affectnet_memory(root):
    """The whole process's peak, on a list of 450,000 images."""
    points = ";".join(f"{value:.2f}" for value in RANDOM.uniform(0, 500, 136))
    with (root / "training.csv").open("w") as file:
        for row in range(450_000):
            file.write(f"{row % 1000}/{row:056x}.jpg,9,9,99,99,{points},{row % 11},0.5,-0.25\n")
    for landmarks, title in ((False, "450,000 images"), (True, "with landmarks")):
        megabytes = float(run_python(AFFECTNET, root, landmarks))
        yield f"AffectNet index, {title}", f"{megabytes:.0f} MB", "under 1,000 MB"


if __name__ == "__main__":
    print(f"{'Measure':<52}{'Result':<36}Target")
    # Memory is measured before FER-2013 is loaded: a child's peak starts from its parent's.
    for benchmark in (measure_fera17_stats, measure_affectnet_memory, measure_fer2013_loading):
        with tempfile.TemporaryDirectory() as directory:
            for measure, result, target in benchmark(Path(directory)):
                print(f"{measure:<52}{result:<36}{target}", flush=True)
