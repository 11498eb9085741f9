"""PART (Frank and Witten, 1998): each rule is the heaviest leaf of a partial C4.5 tree."""

import math
from collections.abc import Sequence

from gpurules.backends.arrays.matrix import ItemCondition
from gpurules.backends.engine import Engine
from gpurules.backends.handles.rows import Rows
from gpurules.learners.conjunctions import without_implied
from gpurules.learners.decision_list import decision_list
from gpurules.learners.search import Progress, Search, weigh_classes
from gpurules.learners.theory import Conditions, Theory, heaviest
from gpurules.learners.trees.tree import PRUNING_BIAS, Node, TreeGrower

RARE = 0.5
"""A class with less than this share of the majority's weight makes a poor default."""


def learn_part(grower: TreeGrower, max_conditions: int | None) -> Search[Theory]:
    """Take rules from one partial tree after another, each grown on the rows that are left."""
    engine, remaining = grower.engine, grower.engine.all_rows
    (totals,) = yield from weigh_classes(engine, [remaining])
    progress = Progress(sum(totals))
    rules: list[Conditions] = []
    left = totals
    while leaves := (yield from partial_tree(grower, Node((), left), remaining, max_conditions)):
        rules += as_list(engine, [leaf.path for leaf in leaves])
        for leaf in leaves:
            remaining -= engine.cover(leaf.path)
            left = [before - covered for before, covered in zip(left, leaf.by_class, strict=True)]
            progress.advance(leaf.weight)
    if rules and totals[heaviest(left)] < RARE * max(totals):
        rules += yield from last_rules(grower, rules, remaining, max_conditions)
    return (yield from decision_list(engine, rules, "no split of the rows survived pruning"))


def partial_tree(
    grower: TreeGrower, root: Node, rows: Rows, max_conditions: int | None
) -> Search[list[Node]]:
    """Return the leaves that become rules, or none if the root is the only leaf.

    Branches are expanded, purest first, until a subtree survives pruning, and the heaviest leaf
    within ``max_conditions`` is taken. On text, a tree peels off one small leaf after another from
    a branch that holds most rows. When that branch has too many terms it is left for the next tree,
    and all the leaves that were found are taken.
    """
    engine, limit = grower.engine, max_conditions or math.inf

    def fits(node: Node) -> bool:
        return len(node.path) <= limit or len(without_implied(engine, node.path)) <= limit

    leaves: list[Node] = []
    # Without a limit, a path can be thousands of nodes long, which is too deep for recursion.
    open_nodes: list[tuple[Node, Rows, list[Node]]] = []
    node = root
    while True:
        node.children = yield from grower.split(node, rows)
        if not leaves and not all(map(fits, node.children)):
            # The node stays a leaf, so that there is always a leaf that fits.
            node.children = []
        if node.children and len(node.path) >= limit and n_terms(engine, node.children[0]) > limit:
            return list(filter(fits, leaves))
        heavy = [child for child in node.children if child.weight >= grower.min_weight]
        open_nodes.append((node, rows, sorted(heavy, key=lambda child: child.entropy)[::-1]))
        while not open_nodes[-1][2]:
            done, _, _ = open_nodes.pop()
            leaves = [leaf for leaf in leaves if leaf not in done.children]
            as_subtree = sum(map(grower.leaf_errors, done.children))
            if done.children and grower.leaf_errors(done) > as_subtree + PRUNING_BIAS:
                ranked = sorted(leaves + done.children, key=lambda leaf: (-leaf.weight, leaf.path))
                return [next(filter(fits, ranked))]
            if not open_nodes:
                return []
            leaves.append(done)
        _, parent_rows, unexpanded = open_nodes[-1]
        node = unexpanded.pop()
        rows = grower.rows_of(node, parent_rows)


def n_terms(engine: Engine, node: Node) -> int:
    return sum(engine.run_of(condition.item) is None for condition in node.path)


def as_list(engine: Engine, paths: Sequence[Conditions]) -> list[Conditions]:
    """Turn a tree's paths into a list, without the tests of terms that an earlier rule settles."""
    return [
        tuple(
            condition
            for depth, condition in enumerate(path)
            if depth == len(path) - 1
            or engine.run_of(condition.item)
            or (*path[:depth], _other_branch(condition)) not in paths[:position]
        )
        for position, path in enumerate(paths)
    ]


def last_rules(
    grower: TreeGrower, rules: Sequence[Conditions], rows: Rows, max_conditions: int | None
) -> Search[list[Conditions]]:
    """Make rules for the last leaf, so that the default is free to be the majority class.

    If the leaf were the default, it would also get each new row that fails the rules only through a
    missing or unseen value. The leaf's rows take another branch at one of the last rule's
    conditions, and at each rule of one condition, so those branches describe it.
    """
    engine = grower.engine

    def branches_taken(condition: ItemCondition) -> Search[dict[ItemCondition, float]]:
        branches = [b for b in grower.branches_at(condition.item) if b != condition]
        weights = yield from weigh_classes(engine, [rows & engine.where(b) for b in branches])
        return {
            b: sum(by_class) for b, by_class in zip(branches, weights, strict=True) if any(by_class)
        }

    shared: list[ItemCondition] = []
    for rule in rules[:-1]:
        if len(rule) == 1 and engine.run_of(rule[0].item):
            taken = yield from branches_taken(rule[0])
            shared += taken if len(taken) == 1 else []
    if not shared and not any(engine.run_of(condition.item) for condition in rules[-1]):
        # A term is never missing, so the leaf can be the default.
        return []
    taken = {}
    for condition in without_implied(engine, rules[-1]):
        taken |= yield from branches_taken(condition)
    heaviest_first = sorted(taken, key=lambda branch: -taken[branch])
    return [without_implied(engine, (b, *shared))[:max_conditions] for b in heaviest_first]


def _other_branch(condition: ItemCondition) -> ItemCondition:
    return condition._replace(negated=not condition.negated)
