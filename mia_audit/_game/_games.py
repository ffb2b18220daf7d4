"""Check the `game` argument that `audit` and `trace` share."""

from typing import Any

from mia_audit._core._claims import Claim, check_relation
from mia_audit._game._crafters import Game, check_game, stated_relation
from mia_audit.errors import InputError
from mia_audit.neighbours._pair import Pair
from mia_audit.neighbours._search import Search


def checked_games(game: Any, claim: Claim) -> list[Game]:
    if isinstance(game, Search):
        check_relation(claim, str(game.relation))
        return []
    games = list(game) if isinstance(game, list | tuple) else [game]
    if not games:
        raise InputError("game is an empty list; there must be at least one pair to search.")
    for one in games:
        check_game(one)
        if (relation := stated_relation(one)) is not None:
            check_relation(claim, relation)
    if {"replace", "add-remove"} <= set(map(stated_relation, games)):
        raise InputError(
            "The pairs mix the 'replace' and 'add-remove' relations, and one epsilon cannot be "
            "meant for both. Keep the pairs of the relation that the claim is for."
        )
    checked = [one for one in games if isinstance(one, Pair) and one.relation != "custom"]
    if len({pair.user is None for pair in checked}) > 1:
        raise InputError(
            "Some pairs differ in a person (user=) and others in one record, and one epsilon "
            "cannot be meant for both. Give every pair the unit that the claim is for."
        )
    return games
