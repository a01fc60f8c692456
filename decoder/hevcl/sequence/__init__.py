"""Pictures, reference sets, output order and the index. No slice data is read here."""
