"""Files, pipes, demuxing and timestamps: an input as NAL units."""
