"""The images of HEIF files, such as HEIC photos."""
