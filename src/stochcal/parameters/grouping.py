"""Sort a study's parameters into blocks."""

from collections.abc import Mapping, Sequence
from typing import Any

from stochcal.parameters.blocks import Block, Choice, Correlated, Hierarchy, Shares, indexed
from stochcal.parameters.distributions import marginal_of
from stochcal.parameters.earlier import Carried, EarlierDraws
from stochcal.study.parameters import Categorical, Earlier, PerExperiment, Share
from stochcal.study.priors import PriorBase


def blocks_of(
    parameters: Mapping[str, Any],
    experiments: Sequence[str] = (),
    earlier: Mapping[str, EarlierDraws] | None = None,
) -> list[Block]:
    """Each comes where its first member was declared. `earlier` holds those priors' draws."""
    blocks, left = [], {k: v for k, v in parameters.items() if not isinstance(v, int | float | str)}
    while left:
        members = {name: left.pop(name) for name in _companions(next(iter(left)), left)}
        blocks.append(_block(members, experiments, earlier or {}))
    return blocks


def _companions(first: str, priors: Mapping[str, Any]) -> list[str]:
    def are_tied(a: str, b: str) -> bool:
        match priors[a], priors[b]:
            case Share() as one, Share() as other:
                return one.of == other.of
            case Earlier() as one, Earlier() as other:
                return one.file == other.file
            case PriorBase() as one, PriorBase() as other:
                return b in one.correlation or a in other.correlation
        return False

    found = [first]
    for name in found:
        found += [other for other in priors if other not in found and are_tied(name, other)]
    return [name for name in priors if name in found]


def _block(
    members: dict[str, Any], experiments: Sequence[str], earlier: Mapping[str, EarlierDraws]
) -> Block:
    name, prior = next(iter(members.items()))
    match prior:
        case Share():
            return Shares({name: each.concentration for name, each in members.items()})
        case Earlier():
            return Carried({name: earlier[name] for name in members})
        case Categorical():
            return Choice(name, prior)
        case PerExperiment() if prior.hyperpriors:
            return Hierarchy(name, prior, experiments)
        case PerExperiment():
            return Block({indexed(name, each): marginal_of(prior.family) for each in experiments})
    return Correlated(members) if len(members) > 1 else Block({name: marginal_of(prior)})
