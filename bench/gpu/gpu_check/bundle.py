"""Packs the programs, their libraries and this check for a machine that cannot build."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from .errors import refuse
from .runner import JOBS, ROOT, commit

BUILT = ("bin/trireme", "bin/trireme-gpu-probe", "lib/trireme-cuda.so")

# The C library and the driver stay the other machine's own. The module finds CUDA's libraries there by itself.
LEFT_OUT = re.compile(
    r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|util|cuda|cublas\w*|cudnn\w*|nccl|nvidia-ml))\.so"
)


def make_bundle(build: Path | None, out: Path | None) -> None:
    if (ROOT / "COMMIT").exists():
        refuse("this is a bundle already", "run `scripts/gpu-check quick`")
    if build is None and subprocess.run([ROOT / "scripts/build"], check=False).returncode != 0:
        refuse("the build failed", "see its message above")
    build = build or ROOT / "build/release"
    if not all((build / name).exists() for name in BUILT):
        refuse(f"{build} has no CUDA module", "install a toolkit as docs/gpu.md says, and build again")

    bundle = (out or build) / "gpu-bundle.tar.gz"
    bundle.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        top = Path(scratch)
        for folder in ("build/release/bin", "build/release/lib", "libraries", "scripts"):
            (top / folder).mkdir(parents=True)
        for name in BUILT:
            subprocess.run(["strip", "-o", top / "build/release" / name, build / name], check=True)
        linked = subprocess.check_output(["ldd", *(build / name for name in BUILT)], text=True)
        for name, path in set(re.findall(r"(\S+) => (/.*) \(0x", linked)):
            if not LEFT_OUT.match(Path(path).name):
                shutil.copy(path, top / "libraries" / name)
        shutil.copy(ROOT / "scripts/gpu-check", top / "scripts")
        shutil.copytree(JOBS, top / "bench/gpu", ignore=shutil.ignore_patterns("__pycache__", "*.cpp"))
        (top / "COMMIT").write_text(commit() + "\n")
        top.chmod(0o755)
        with tarfile.open(bundle, "w:gz", compresslevel=6) as archive:
            archive.add(top, "trireme-gpu")

    path = shlex.quote(os.path.relpath(bundle))
    print(f"{path} has {bundle.stat().st_size / 2**20:.0f} MiB. With it at that path on the other machine, run:")
    print(f'  tar -xzf {path} && trireme-gpu/scripts/gpu-check quick --out "${{OUT:-gpu-check}}"')
    print("and then, if there is time, the same with `sanitize` for `quick` and another folder.")
