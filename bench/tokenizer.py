"""Times `trireme prepare` beside Hugging Face `tokenizers` on the same text, tokenizer and cores.

    scripts/with-oracle bench/tokenizer.py [--tokenizer NAME_OR_FOLDER]... [--text FILE_OR_FOLDER]...

Trireme's time is that of the whole command: it loads the tokenizer, reads JSON Lines, and writes its cache. The peer's
is that of `encode_batch_fast` alone, on texts that are already in memory.
"""

import argparse
import gzip
import json
import random
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from huggingface_hub import hf_hub_download  # type: ignore[import-not-found, unused-ignore]
from runs import PROGRAM, output_of
from tokenizers import Tokenizer

TOKENIZERS = ["HuggingFaceTB/SmolLM2-135M", "openai-community/gpt2", "google-bert/bert-base-uncased"]
# Prose in many languages, with its markup, and code.
TEXT = [Path("/usr/share/man"), Path("/usr/share/doc"), Path("/usr/include")]
DOCUMENT_BYTES = 4000
BATCH = 1000
MAX_LENGTH = 1 << 16  # more than any document has, so that none is cut


def files_in(paths: Sequence[Path]) -> list[Path]:
    files = sorted(file for path in paths for file in [path, *path.rglob("*")] if file.is_file())
    random.Random(17).shuffle(files)
    return files


def documents_in(files: Sequence[Path]) -> Iterator[str]:
    """No line with words in it comes twice, so that a cache gains no more than it would from real data."""
    seen: set[str] = set()
    for file in files:
        try:
            contents = (gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()).decode()
        except (OSError, UnicodeDecodeError):
            continue
        document = ""
        for line in contents.splitlines(keepends=True):
            if line.strip() and (line in seen or len(line) > DOCUMENT_BYTES):
                continue
            seen.add(line)
            document += line
            if len(document) >= DOCUMENT_BYTES:
                yield document
                document = ""
        yield document


def gather(paths: Sequence[Path], wanted_bytes: int) -> list[str]:
    documents = []
    for document in filter(str.strip, documents_in(files_in(paths))):
        documents.append(document)
        wanted_bytes -= len(document.encode())
        if wanted_bytes <= 0:
            return documents
    raise SystemExit(f"{wanted_bytes / 1e6:.0f} MB more text is needed: name some with --text, or lower --megabytes")


def time_peer(tokenizer: Tokenizer, documents: Sequence[str]) -> tuple[float, int]:
    start = time.perf_counter()
    tokens = 0
    for first in range(0, len(documents), BATCH):
        tokens += sum(map(len, tokenizer.encode_batch_fast(documents[first : first + BATCH])))
    return time.perf_counter() - start, tokens


def time_trireme(tokenizer_file: Path, vocab_size: int, rows: Path) -> tuple[float, int]:
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = {"model_type": "llama", "vocab_size": vocab_size, "max_position_embeddings": MAX_LENGTH, "eos_token_id": 0}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        job = {
            "model": {"source": name, "init": "random", "tokenizer": str(tokenizer_file)},
            "data": {"train": str(rows), "max_length": MAX_LENGTH, "cache": str(folder / "cache")},
        }
        (folder / "config.json").write_text(json.dumps(config | sizes))
        (folder / "job.json").write_text(json.dumps(job))
        start = time.perf_counter()
        output = output_of([PROGRAM, "prepare", str(folder / "job.json"), "--json"])
        seconds = time.perf_counter() - start
    return seconds, json.loads(output)["sets"][0]["tokens"]


def race(name: str, documents: Sequence[str], rows: Path, arguments: argparse.Namespace) -> None:
    file = Path(name, "tokenizer.json") if Path(name).is_dir() else Path(hf_hub_download(name, "tokenizer.json"))
    ours, theirs = [], []
    for _ in range(arguments.rounds):
        tokenizer = Tokenizer.from_file(str(file))  # anew, so that both start with cold caches
        tokenizer.no_truncation()
        tokenizer.no_padding()
        seconds, tokens = time_trireme(file.absolute(), tokenizer.get_vocab_size(), rows)
        peer_seconds, peer_tokens = time_peer(tokenizer, documents)
        ours.append(seconds)
        theirs.append(peer_seconds)
        # Trireme ends each sample with EOS, in place of any token that the tokenizer would end it with.
        if tokens - peer_tokens not in (0, len(documents)):
            raise SystemExit(f"{name}: Trireme made {tokens:,} tokens, and `tokenizers` {peer_tokens:,}")
    ratios = [peer / own for own, peer in zip(ours, theirs, strict=True)]
    print(
        f"{name:32} {peer_tokens / 1e6:5.1f}M tokens   Trireme {statistics.median(ours):5.2f} s"
        f"   tokenizers {statistics.median(theirs):6.2f} s"
        f"   {statistics.median(ratios):.1f}x the speed ({min(ratios):.1f} to {max(ratios):.1f})",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tokenizer", action="append", help="a Hub name or a folder with a tokenizer.json")
    parser.add_argument("--text", action="append", type=Path, help="default: this machine's manuals and headers")
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    documents = gather(arguments.text or TEXT, arguments.megabytes * 10**6)
    print(f"{arguments.megabytes} MB in {len(documents):,} documents", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        rows = Path(folder, "rows.jsonl")
        rows.write_text("".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in documents), "utf-8")
        for name in arguments.tokenizer or TOKENIZERS:
            race(name, documents, rows, arguments)


if __name__ == "__main__":
    main()
