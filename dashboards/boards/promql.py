"""Pieces of PromQL. Grafana's linter wants the job and instance matchers in every selector."""


def series(name: str, *matchers: str) -> str:
    """Selects a recording rule, or a metric named without its prefix."""
    name = name if ":" in name else f"steadyd_{name}"
    return name + "{" + ", ".join(['job=~"$job"', 'instance=~"$instance"', *matchers]) + "}"


def rate(name: str, *matchers: str) -> str:
    return f"rate({series(name, *matchers)}[$__rate_interval])"


def increase(name: str, *matchers: str) -> str:
    return f"increase({series(name, *matchers)}[$__rate_interval])"


def over_range(function: str, expression: str) -> str:
    """Takes one value for each interval, so that a month costs no more points than a day."""
    return f"{function}_over_time(({expression})[$__range:$__interval])"


def hours(gpus: str) -> str:
    """GPU hours in the time range, from a number of GPUs."""
    return f"{over_range('sum', gpus)} * $__interval_ms / 3600000"


def labelled(expression: str, **labels: str) -> str:
    for name, value in labels.items():
        expression = f'label_replace({expression}, "{name}", "{value}", "", "")'
    return expression


def by_severity(*matchers: str, severities: tuple[str, ...]) -> str:
    """Findings, with a value by which the first of `severities` sorts highest."""
    ranked = (
        f"{len(severities) - place} * " + series("finding", f'severity="{severity}"', *matchers)
        for place, severity in enumerate(severities)
    )
    return " or ".join(ranked)
