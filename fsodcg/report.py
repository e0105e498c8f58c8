"""What `teach` tells the user."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fsodcg.bank.shots import Shot
from fsodcg.methods.method import Estimate
from fsodcg.tables import format_table

_WEAK = 40  # an estimated AP50 below this calls for more shots


@dataclass(frozen=True)
class Report:
    """Print it, or read its fields."""

    shots: dict[str, int]  # of each class that was fitted
    estimates: dict[str, float | None]  # AP50 on left-out shots, 0 to 100
    advice: list[str]
    problems: list[str]  # what was odd in the files
    seconds: float

    @classmethod
    def of(
        cls,
        classes: Sequence[str],
        shots: Sequence[Shot],
        estimates: Mapping[str, Estimate],
        problems: list[str],
        seconds: float,
    ) -> "Report":
        counts = Counter(shot.label for shot in shots if shot.kind == "object")
        advice = []
        for name, estimate in estimates.items():
            if estimate.precision is None:
                advice.append(f'"{name}" needs shots in more images before it can be estimated')
            elif estimate.precision < _WEAK:
                advice.append(f'"{name}" needs more shots')
            for record, other in estimate.doubtful.items():
                advice.append(f'the "{name}" in {shots[record]} may be mislabelled: it looks like "{other}"')
        precisions = {name: estimates[name].precision if name in estimates else None for name in classes}
        return cls({name: counts[name] for name in classes}, precisions, advice, problems, seconds)

    def __str__(self) -> str:
        if not self.shots:
            return "Nothing new: the model already has these shots."
        rows = [
            {"class": name, "shots": count, "estimated AP50": self.estimates[name]}
            for name, count in self.shots.items()
        ]
        total = f"Taught {len(rows)} class(es) from {sum(self.shots.values())} shot(s) in {self.seconds:.1f} s."
        return "\n".join([format_table(rows, digits=0), *(f"Advice: {line}." for line in self.advice), total])
