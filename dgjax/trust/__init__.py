"""The trust graph: from embeddings and given labels to a posterior over the true labels.

Everything runs on the host in NumPy and SciPy, so a call has no compile time.
"""

from dgjax.trust.infer import Trust, infer_trust

__all__ = ["Trust", "infer_trust"]
