"""The threads that all videos share, their tasks and budget, and one stream's progress."""
