"""From a seed to a ranked list: candidate sources, exact top-k and the reranker."""
