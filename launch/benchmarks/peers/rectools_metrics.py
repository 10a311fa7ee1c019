"""RecTools' NDCG, hit rate and MAP for the lists and targets in an npz file."""

import json
import sys

import numpy as np
import pandas as pd
from rectools.metrics import MAP, NDCG, HitRate, calc_metrics

if __name__ == "__main__":
    with np.load(json.loads(sys.argv[1])["path"]) as stored:
        lists, targets, cutoffs = stored["lists"], stored["targets"], stored["cutoffs"].tolist()
    users, places = np.nonzero(lists >= 0)
    listed = pd.DataFrame({"user_id": users, "item_id": lists[users, places], "rank": places + 1})
    truth = pd.DataFrame({"user_id": np.arange(len(targets)), "item_id": targets})
    metrics = {}
    for k in cutoffs:
        metrics[f"ndcg@{k}"] = NDCG(k, divide_by_achievable=True)
        metrics |= {f"hr@{k}": HitRate(k), f"map@{k}": MAP(k)}
    print(json.dumps(calc_metrics(metrics, listed, truth)))
