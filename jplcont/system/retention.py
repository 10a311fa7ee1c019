"""Which replaced fits a workdir keeps. docs/commands.md states the bound."""

from collections import defaultdict
from collections.abc import Mapping

from jplcont.system.manifest import SCORED, Entry, Manifest, identity_of, slot_of
from jplcont.system.progress import Progress

_LATEST = 2


def within_bound(lengths: Mapping[str, Progress]) -> set[str]:
    """In each slot: the latest two folders, the one of the most steps and the slowest one.

    >>> steps = {"model-a": 120, "model-b": 1, "model-c": 2, "model-d": 3, "cnn-e": 1}
    >>> sorted(within_bound({name: Progress(count, count) for name, count in steps.items()}))
    ['cnn-e', 'model-a', 'model-c', 'model-d']
    """
    by_slot = defaultdict(list)
    for folder in reversed(list(lengths)):
        by_slot[slot_of(folder)].append(folder)
    kept = set()
    for folders in by_slot.values():
        kept.update(folders[:_LATEST])
        kept.add(max(folders, key=lambda folder: lengths[folder].step))
        kept.add(max(folders, key=lambda folder: lengths[folder].seconds))
    return kept


def length_of(entry: Entry, manifest: Manifest) -> Progress:
    """A served fit counts as long as its scored one, so that the two are kept together."""
    for other in [*manifest["stages"].values(), *manifest["set_aside"]]:
        if identity_of(other) == entry["summary"].get(SCORED):
            entry = other
            break
    return Progress(entry["summary"].get("steps", 0), entry["summary"].get("seconds", 0.0))


def thinned(manifest: Manifest, fits: Mapping[str, Progress], *, spares: bool) -> Manifest:
    """With what is in use, with `spares` up to the bound, and with all that those were made from.

    `fits` says how far each of the manifest's fits has come.
    """
    stages, aside = list(manifest["stages"].values()), manifest["set_aside"]
    begun = {folder: progress for folder, progress in fits.items() if progress.step}
    latest = {slot_of(folder): folder for folder in begun}  # these may be unfinished
    kept_fits = {*latest.values(), *(one["origin"].get("fit") for one in stages if "origin" in one)}
    kept_stages: set[str] = set()
    if spares:
        kept_fits |= within_bound({name: begun[name] for name in begun if name not in kept_fits})
        kept_stages = within_bound({one["folder"]: length_of(one, manifest) for one in aside})

    origins = {name: origin for name, origin in manifest["fits"].items() if name in kept_fits}
    stages += [one for one in aside if one["folder"] in kept_stages]
    wanted = [*origins.values(), *(one["origin"] for one in stages if "origin" in one)]
    present = set(map(identity_of, stages))
    while wanted:
        upstream = wanted.pop()["sources"]
        for entry in reversed(aside):
            if identity_of(entry) in upstream and identity_of(entry) not in present:
                present.add(identity_of(entry))
                kept_stages.add(entry["folder"])
                wanted.append(entry["origin"])
    aside = [one for one in aside if one["folder"] in kept_stages]
    return manifest | {"set_aside": aside, "fits": origins}
