"""Cuts the embedded data from Fashion-MNIST: the first 4,096 training and 512 test images.

Usage: python3 cut_fashion_mnist.py [FOLDER]

FOLDER holds the four gzipped IDX files; the default is where Debian's dataset-fashion-mnist puts them.
"""

import gzip
import hashlib
import math
import struct
import sys
from pathlib import Path

ROWS = {"train": 4096, "t10k": 512}
# Of the unzipped files, because mirrors zip them differently.
SHA256 = {
    "train-images-idx3-ubyte": "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
    "train-labels-idx1-ubyte": "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
    "t10k-images-idx3-ubyte": "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
    "t10k-labels-idx1-ubyte": "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
}


def first_rows(idx: bytes, rows: int) -> bytes:
    """The IDX file of bytes that holds the first `rows` rows of `idx`."""
    start = 4 + 4 * idx[3]
    row_shape = struct.unpack(f">{idx[3] - 1}I", idx[8:start])
    return idx[:4] + struct.pack(">I", rows) + idx[8 : start + rows * math.prod(row_shape)]


def main() -> None:
    source = Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share/datasets/fashion-mnist")
    target = Path(__file__).parent / "fashion-mnist"
    for name, expected in SHA256.items():
        idx = gzip.decompress((source / f"{name}.gz").read_bytes())
        found = hashlib.sha256(idx).hexdigest()
        if found != expected:
            sys.exit(f"{source / name}.gz unzips to SHA-256 {found}; expected {expected}")
        cut = first_rows(idx, ROWS[name.split("-")[0]])
        (target / f"{name}.gz").write_bytes(gzip.compress(cut, mtime=0))


if __name__ == "__main__":
    main()
