"""Rendering the templates, with users' text escaped so that it can never act as markup."""

from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from gpurules.evaluation.explaining.explanation import words_behind
from gpurules.evaluation.explaining.rule_table import signed
from gpurules.printable import counted, printable, significant
from gpurules.rules.spelling import spell_label


def render(template: str, **context: object) -> str:
    return _TEMPLATES.get_template(template).render(context)


def assets(*names: str) -> Markup:
    """Read style sheets or scripts from the templates' folder, without escaping them."""
    folder = files(__package__) / "templates"
    return Markup("".join((folder / name).read_text(encoding="utf-8") for name in names))


def _amount(weight: float) -> str:
    """Format a number of rows, which weights may make fractional."""
    return f"{weight:z,.2f}".rstrip("0").rstrip(".") if weight >= 0.1 else f"{weight:z.2g}"


def _chance(probability: float) -> str:
    """Format as a whole per cent, but never round to 0% or 100%."""
    if 0 < min(probability, 1 - probability) <= 0.005:
        return "<1%" if probability < 0.5 else ">99%"
    return f"{probability:.0%}"


def _loss(loss: float) -> str:
    if loss >= 100:
        return significant(loss, 4)
    return f"{loss:.{3 if loss >= 0.1 else 4 if loss >= 0.01 else 5}f}"


def _tick(value: float, unit: str) -> str:
    return f"{value * (100 if unit == '%' else 1):,.7f}".rstrip("0").rstrip(".") + unit


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    # HTML escaping lets through control characters and the marks that reorder a line.
    finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {
    "amount": _amount,
    "area": lambda area: "\N{EN DASH}" if area is None else f"{area:.3f}",
    "chance": _chance,
    "counted": counted,
    "loss": _loss,
    "percent": "{:z.1%}".format,
    "signed": signed,
    "significant": significant,
    "spelled": spell_label,
    "tick": _tick,
    "words_behind": words_behind,
}
