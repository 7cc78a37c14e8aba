import collections


def pytest_terminal_summary(terminalreporter):
    """One line for each reason to skip, where pytest's own has one for each place."""
    skipped = terminalreporter.stats.get("skipped", [])
    reasons = collections.Counter(test.longrepr[2].removeprefix("Skipped: ") for test in skipped)
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count:4} skipped: {reason}")
