"""Writes tests/golden/data with each format's own library. Run it through scripts/with-oracle.

The token cache there, cache_v1.tokens, is from `trireme prepare` on cache_v1.jsonl, and must never be written again.
"""

import csv
import gzip
import io
import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(__file__).resolve().parent.parent / "tests/golden/data"
Rows = list[dict[str, Any]]

PAIRS: Rows = [
    {"question": "Who rows, and why?", "answer": 'The "crew";\nall of them.'},
    {"question": "né 海\ttab", "answer": "back\\slash"},
    {"question": "How many oars?", "answer": "170"},
] * 3
CHATS: Rows = [
    {"messages": [{"role": "user", "content": "the sea"}, {"role": "assistant", "content": "an oar"}]},
    {"messages": [{"role": "user", "content": "a sail", "name": "x"}, {"role": "assistant", "content": "the wind"}]},
]
IDS = [[5, 6, 7, 2], [8, 2], [65535, 65536, 128255]]


def json_lines(rows: Rows) -> bytes:
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


def write_text_formats() -> None:
    lines = json_lines(PAIRS)
    (FOLDER / "pairs.jsonl").write_bytes(lines)
    (FOLDER / "chats.jsonl").write_bytes(json_lines(CHATS))
    (FOLDER / "ids.jsonl").write_bytes(json_lines([{"input_ids": ids} for ids in IDS]))
    # Each in two members or frames, as parallel compressors write them.
    (FOLDER / "pairs.jsonl.gz").write_bytes(b"".join(gzip.compress(part, mtime=0) for part in (lines[:99], lines[99:])))
    text = io.StringIO()
    writer = csv.DictWriter(text, list(PAIRS[0]))
    writer.writeheader()
    writer.writerows(PAIRS)
    table = text.getvalue().encode()
    frames = [pa.compress(part, "zstd", asbytes=True) for part in (table[:50], table[50:])]
    (FOLDER / "pairs.csv.zst").write_bytes(b"".join(frames))


def write_parquet() -> None:
    table = pa.Table.from_pylist([{**row, "image": b"\xff\xd8", "score": float("nan")} for row in PAIRS])
    table = table.set_column(0, "Question", table["question"].dictionary_encode())
    pq.write_table(table, FOLDER / "pairs.parquet", row_group_size=4, compression="snappy")
    pq.write_table(pa.Table.from_pylist(CHATS), FOLDER / "chats.parquet", compression="zstd")
    pq.write_table(pa.table({"input_ids": pa.array([*IDS, None], pa.list_(pa.int32()))}), FOLDER / "ids.parquet")


def write_arrow() -> None:
    table = pa.Table.from_pylist(PAIRS)
    with pa.ipc.new_stream(FOLDER / "pairs.arrow", table.schema) as stream:
        stream.write_table(table, max_chunksize=4)
    compressed = pa.ipc.IpcWriteOptions(compression="lz4")
    with pa.ipc.new_file(FOLDER / "pairs.feather", table.schema, options=compressed) as file:
        file.write_table(table, max_chunksize=4)
    # As `datasets` stores messages whose fields vary.
    texts = pa.array([[json.dumps(message) for message in row["messages"]] for row in CHATS])
    as_json = pa.ListArray.from_arrays(texts.offsets, texts.values.cast(pa.json_()))
    pq.write_table(pa.table({"messages": as_json}), FOLDER / "json_chats.parquet")


def write_hdf5() -> None:
    with h5py.File(FOLDER / "ids.h5", "w") as file:
        file.create_dataset("input_ids", data=[[*ids, 2, 2][:4] for ids in IDS], chunks=(2, 2), compression="gzip")
        file["attention_mask"] = np.array([[at < len(ids) for at in range(4)] for ids in IDS])
        file["sequence_id"] = ["a", "b", "c"]
        ragged = file.create_dataset("more/ragged", (len(IDS),), dtype=h5py.vlen_dtype(np.uint32))
        for row, ids in enumerate(IDS):
            ragged[row] = ids
        file.create_dataset("more/stream", data=np.arange(20_000, dtype=">u2") % 7, compression="gzip")
    # Event sequences, masked when the file was built: tokens, segments and ages in one array.
    with h5py.File(FOLDER / "lives.h5", "w") as file:
        file["input_ids"] = [[[1, 3, 9, 2, 0], [0, 1, 1, 0, 0], [0, 30, 31, 31, 0]]]
        file["padding_mask"] = [[1.0, 1.0, 1.0, 1.0, 0.0]]
        file["target_pos"] = [[1, 4]]
        file["target_tokens"] = [[8, 0]]


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    write_text_formats()
    write_parquet()
    write_arrow()
    write_hdf5()
