"""`hevcl compile`"""


def compile_core() -> None:
    """Fill the cache ahead of time, as for an image or a read-only home."""
    from hevcl.api.whole_core import compile_all

    level, folder, count = compile_all()
    print(f"All {count} parts of the decoder are compiled for {level}, in {folder}")
