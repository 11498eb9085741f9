"""PART (Frank and Witten, 1998): each rule is the heaviest leaf of a partial C4.5 tree."""

from gpurules.backends.engine import Engine
from gpurules.backends.rows import Rows
from gpurules.learners.counting import weigh_classes
from gpurules.learners.decision_list import decision_list
from gpurules.learners.progress import Progress
from gpurules.learners.search import Search
from gpurules.learners.theory import Conditions, Theory
from gpurules.learners.tree import PRUNING_BIAS, Node, TreeGrower


def learn_part(engine: Engine, min_weight: float, confidence: float) -> Search[Theory]:
    remaining = engine.all_rows
    (left,) = yield from weigh_classes(engine, [remaining])
    grower, progress = TreeGrower(engine, min_weight, confidence, sum(left)), Progress(sum(left))
    rules: list[Conditions] = []
    while True:
        leaves = yield from partial_tree(grower, Node((), left), remaining)
        leaf = min(leaves, key=lambda leaf: (-leaf.weight, leaf.path))
        if not leaf.path:
            return (
                yield from decision_list(engine, rules, "no split of the rows survived pruning")
            )
        rules.append(leaf.path)
        remaining -= engine.cover(leaf.path)
        left = [before - covered for before, covered in zip(left, leaf.by_class, strict=True)]
        progress.advance(leaf.weight)


def partial_tree(grower: TreeGrower, root: Node, rows: Rows) -> Search[list[Node]]:
    """The leaves found by expanding branches, purest first, until a subtree survives pruning."""
    leaves: list[Node] = []
    # On text a path can be thousands of nodes long, which is too deep for recursion.
    open_nodes: list[tuple[Node, Rows, list[Node]]] = []
    node = root
    while True:
        node.children = yield from grower.split(node, rows)
        heavy = [child for child in node.children if child.weight >= grower.min_weight]
        open_nodes.append((node, rows, sorted(heavy, key=lambda child: child.entropy)[::-1]))
        while not open_nodes[-1][2]:
            done, _, _ = open_nodes.pop()
            leaves = [leaf for leaf in leaves if leaf not in done.children]
            as_subtree = sum(map(grower.leaf_errors, done.children))
            if done.children and grower.leaf_errors(done) > as_subtree + PRUNING_BIAS:
                return leaves + done.children
            leaves.append(done)
            if not open_nodes:
                return leaves
        _, parent_rows, unexpanded = open_nodes[-1]
        node = unexpanded.pop()
        rows = grower.rows_of(node, parent_rows)
