"""Holds `trireme embed` in fp32 to sentence-transformers, and reads each of its formats as users do.

scripts/with-oracle tools/check_embeddings.py [MODEL ...]
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import h5py
import numpy
import pyarrow.parquet
from runs import PROGRAM, ROOT, json_lines, output_of
from sentence_transformers import SentenceTransformer

LIMIT = 1e-5


def read(path: Path) -> tuple[list[str], Any]:
    if path.suffix == ".h5":
        with h5py.File(path) as file:
            return list(file["id"].asstr()), file["embedding"][:]
    rows = json_lines(path.read_text()) if path.suffix == ".jsonl" else pyarrow.parquet.read_table(path).to_pylist()
    return [row["id"] for row in rows], numpy.array([row["embedding"] for row in rows])


def main() -> int:
    texts = [row["response"] for row in json_lines((ROOT / "examples/quickstart/eval.jsonl").read_text())]
    texts += ["", "Ünïcödé 文字", " ".join(texts)]  # the last is cut
    ids = [f"row ß{i}" for i in range(len(texts))]
    worst = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        rows = Path(scratch) / "rows.json"
        rows.write_text(json.dumps([{"id": id_, "text": text} for id_, text in zip(ids, texts, strict=True)]))
        for model in sys.argv[1:] or ["sentence-transformers/all-MiniLM-L6-v2"]:
            wanted = SentenceTransformer(model).float().encode(texts)
            for path in (rows.with_suffix(ending) for ending in (".parquet", ".h5", ".jsonl")):
                output_of([PROGRAM, "embed", model, f"--input={rows}", f"--output={path}", "--precision=fp32"])
                kept, vectors = read(path)
                error = float(abs(vectors - wanted).max()) if kept == ids else float("inf")
                print(f"{model} as {path.suffix}: off by at most {error:.1e}")
                worst = max(worst, error)
    return 0 if worst <= LIMIT else 1


if __name__ == "__main__":
    sys.exit(main())
