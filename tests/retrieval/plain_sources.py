"""Each candidate source in plain loops, for one history.

Each gives its tallies, whose best tracks it proposes, and a function from a track to its features.
"""

from collections import Counter
from itertools import pairwise
from math import log, log1p

import numpy as np


def plays_of(lists, track, most):
    """The playlist and the place of each of the track's latest plays."""
    return [(n, i) for n, one in enumerate(lists) for i, t in enumerate(one) if t == track][-most:]


def rules(lists, history, most_plays):
    by_age, times_next = [], Counter()
    for age, recent in enumerate(history[::-1][:20]):
        plays, votes = plays_of(lists, recent, most_plays), Counter()
        for n, place in plays:
            for gap, track in enumerate(lists[n][place + 1 : place + 11], 1):
                votes[track] += 0.85**age / gap / len(plays)
                times_next[track] += age == 0 and gap == 1
        by_age.append(votes)

    def features(track):
        shares = [sum(votes[track] for votes in by_age[:ages]) for ages in (20, 1, 3)]
        shares.append(times_next[track] / max(len(plays_of(lists, history[-1], most_plays)), 1))
        return [*(log1p(1e3 * share) for share in shares), log1p(times_next[track])]

    return [sum(by_age, Counter())], features


def nearest(lists, history, most_plays, neighbours, most_entries):
    counts, recent = Counter(track for one in lists for track in one), history[::-1][:50]
    weights = [0.93**age * log1p(len(lists) / max(counts[t], 1)) for age, t in enumerate(recent)]
    shared = Counter()
    for weight, track in zip(weights, recent, strict=True):
        for n, _ in plays_of(lists, track, most_plays):
            shared[n] += weight / sum(weights)
    likeness = {n: overlap / (len(lists[n]) + 10) ** 0.25 for n, overlap in shared.items()}
    found = []
    for n in sorted(likeness, key=lambda n: (-likeness[n], n))[:neighbours]:
        if sum(len(one) for one, _ in found) < most_entries:
            found.append((lists[n], likeness[n]))
    return found


def playlist_knn(near, history):
    recency = {track: 0.85**age for age, track in reversed(list(enumerate(history[::-1][:50])))}
    sums = {}
    for one, alike in near:
        for place, track in enumerate(one):
            before, after = (
                sum(recency.get(t, 0) / gap for gap, t in enumerate(one[place::way][1:11], 1))
                for way in (-1, 1)
            )
            own = alike**2, alike**4, before**3, before * alike, before * alike**2, after * alike, 1
            sums[track] = sums.get(track, 0) + np.array(own)

    def features(track):
        return np.log1p(np.array([1e2, 1e5, 10, 1e2, 1e3, 1e2, 1]) * sums.get(track, 0))

    return [{track: own[column] for track, own in sums.items()} for column in (0, 3)], features


def same_group(lists, history, groups, hits):
    counts, recent = Counter(track for one in lists for track in one), history[::-1][:50]

    def members(group):
        return [track for track in sorted(counts) if groups[track] == group >= 0]

    def plays(group):
        return max(sum(counts[track] for track in members(group)), 1)

    votes = Counter()
    for age, one in enumerate(recent):
        for track in members(groups[one])[:hits]:
            votes[track] += 0.85**age * counts[track] / plays(groups[one])
    stays = sum(groups[a] == groups[b] >= 0 for a, b in pairwise(recent))

    def features(track):
        group = groups[track]
        ages = [age for age, one in enumerate(recent) if groups[one] == group >= 0]
        times = sum(groups[one] == group >= 0 for one in history)
        counted = 1e3 * votes[track], min(ages, default=100), sum(0.95**age for age in ages), times
        own = log(plays(group)), log1p(len(members(group))), stays / len(recent)
        return [*map(log1p, counted), *own] if votes else [0] * 7

    return [votes], features


def sequence_model(table, history, output, candidates):
    """[candidates, features]."""
    logits, units = table[candidates] @ output, table / np.linalg.norm(table, axis=1)[:, None]
    cosines = units[candidates] @ units[history[-10:]].T
    ranks = np.argsort(np.argsort(-logits))
    shares = logits - np.logaddexp.reduce(logits)
    return np.array([shares, np.log1p(ranks), cosines.mean(1), cosines.max(1)]).T


def seed(lists, history, best_alignment):
    plays = [log1p(sum(one.count(track) for one in lists)) for track in history[-10:]]
    return [log(len(history)), plays[-1], np.mean(plays), best_alignment]
