"""Where compiled code is kept between runs."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("HEVCL_CACHE_DIR") or platformdirs.user_cache_dir("hevcl"))
