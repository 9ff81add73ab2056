"""The one shape of a benchmark's result."""


def against_peer(name, ours, peer, peer_name, target, unit):
    """Of a cost or an error, where less is better."""
    ratio = peer / ours
    return {
        "name": name,
        "unit": unit,
        "ours": ours,
        "peer": peer,
        "peer_name": peer_name,
        "ratio": ratio,
        "target": target,
    }


def at_least(name, ours, required, unit):
    """With no peer to run, the requirement stands in for one."""
    return against_peer(name, ours or 1e-9, required, "requirement", 1, unit) | {"ours": ours, "ratio": ours / required}


def at_most(name, ours, allowed, unit):
    return against_peer(name, max(ours, allowed / 100), allowed, "requirement", 1, unit) | {"ours": ours}
