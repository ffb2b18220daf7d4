"""Which stored blocks a learned audit may reuse.

A block's tag names the pair, the encoding and the attack that made it, so a stale block is neither
read nor overwritten. The first release left the encoding out of its tags; its blocks are reused
where they are what would be stored today.
"""

import dataclasses
from pathlib import Path

import numpy as np

from mia_audit._core._protocols import SCORE
from mia_audit._run._blocks import Phase
from mia_audit._run._runner import Folder, Runner
from mia_audit.scores._learned._encoder import ENCODING, Encoder

PhaseNames = set[tuple[int, str]]  # The number and the tag of each phase that a run has used.


def is_current(untagged: Phase, encoder: Encoder, runner: Runner) -> bool:
    """Whether the first release stored this phase of a pilot, in fields that still hold."""
    stored = runner.stored(untagged)
    return bool(stored) and all(map(encoder.agrees_with_first_encoding, stored))


def final_phase(
    phase: Phase, encoder: Encoder, resumes_first_release: bool, runner: Runner
) -> Phase:
    """The phase under the tag that it is stored by."""
    if resumes_first_release and phase.number == 0:
        # In a batch, one output of a new kind used to leave the others unscored too.
        stored = runner.stored(phase) if encoder.batched else []
        if not any(np.isnan(payload[SCORE]).any() for payload in stored):
            return phase
    return dataclasses.replace(phase, tag=f"{phase.tag}n{phase.rounds}{ENCODING}")


def stale_blocks_note(folder: Folder, used: PhaseNames) -> list[str]:
    if folder is None:
        return []
    from mia_audit._run._checkpoint import REPLAYED

    stale = 0
    for path in Path(folder).glob("[0-9]*-*.block"):
        number, _, tag = [*path.stem.split("-", 2), ""][:3]
        stale += (int(number), tag.removesuffix(REPLAYED)) not in used
    note = (
        f"{stale:,} block(s) in the checkpoint were made with another encoding or attack, so "
        "those rounds were played again. The blocks are kept, and were not used."
    )
    return [note] if stale else []
