"""The compiler of the core. It runs in processes of its own, and nothing else imports Numba."""
