"""Write docs/images/inspect.png: `python -m tools.generators.inspect_picture`.

It is the output of `hevcl inspect streams/demo.hevc --frame 24 --width 1600`, reduced to 256 colours.
"""

import io
import subprocess
import sys
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
COMMAND = ["hevcl", "inspect", "streams/demo.hevc", "--frame", "24", "--width", "1600", "-o", "-"]


def main() -> None:
    png = subprocess.run(
        [sys.executable, "-m", *COMMAND], cwd=ROOT, check=True, stdout=subprocess.PIPE
    ).stdout
    image = Image.open(io.BytesIO(png)).convert("RGB").quantize(256, kmeans=2000, dither=Image.Dither.NONE)
    path = ROOT / "docs/images/inspect.png"
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, optimize=True)
    print(f"{path.name}: {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
