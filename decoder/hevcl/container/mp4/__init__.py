"""MP4 and MOV files, as far as hevcl reads them itself: the header, and a plain track's samples."""
