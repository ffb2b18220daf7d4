"""Run in a peer's environment: attack forests on digits, and print the scores and CPU seconds."""

import json
import sys
import tempfile
import time

import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier

TARGETS, REFERENCES = 3, 64


def targets():
    """The same forests in every environment, each with its members and its others."""
    X, y = load_digits(return_X_y=True)
    for seed in range(TARGETS):
        inside, outside = np.array_split(np.random.default_rng(seed).permutation(len(y)), 2)
        forest = RandomForestClassifier(50, random_state=seed).fit(X[inside], y[inside])
        yield forest, (X[inside], y[inside]), (X[outside], y[outside])


def art(forest, members, others):
    """It learns from half of the true memberships, and is scored on the other half."""
    from art.attacks.inference.membership_inference import MembershipInferenceBlackBox
    from art.estimators.classification import SklearnClassifier

    np.random.seed(0)
    start = time.process_time()
    attack = MembershipInferenceBlackBox(SklearnClassifier(forest), attack_model_type="gb")
    attack.fit(*(part[::2] for part in (*members, *others)))
    sides = [attack.infer(X[1::2], y[1::2], probabilities=True) for X, y in (members, others)]
    return [side[:, -1].tolist() for side in sides], time.process_time() - start


def sacroml(forest, members, others):
    from sacroml.attacks.likelihood_attack import LIRAAttack
    from sacroml.attacks.target import Target

    start = time.process_time()
    data = dict(zip(("X_train", "y_train", "X_test", "y_test"), (*members, *others), strict=True))
    with tempfile.TemporaryDirectory() as folder:
        attack = LIRAAttack(
            folder, False, REFERENCES, mode="online-carlini", report_individual=True
        )
        attack.attack(Target(model=forest, **data))
    scores, count = attack.result["member_prob"], len(members[1])
    return [scores[:count], scores[count:]], time.process_time() - start


if __name__ == "__main__":
    peer = {"art": art, "sacroml": sacroml}[sys.argv[1]]
    print(json.dumps([peer(*target) for target in targets()]))
