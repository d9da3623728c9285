"""Check the theorems, refute a claim, test someone else's solver, and write a corpus of solved models."""
