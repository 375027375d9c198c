"""Reads Prometheus's text format."""

import json
import re
import subprocess


def counters_in(text):
    """Each counter's value, by its name and labels."""
    rows = re.findall(r"^(tfmon_\w+_total\{.*\}) (-?\d+)$", text, re.MULTILINE)
    assert rows
    return {series: int(value) for series, value in rows}


def falls(before, after):
    return {series for series, value in before.items() if after.get(series, 0) < value}


class Metrics:
    """A file that promtool's parser and linter have accepted."""

    def __init__(self, path):
        text = path.read_text()
        argv = ["promtool", "check", "metrics"]
        result = subprocess.run(argv, input=text, capture_output=True, text=True, check=False)
        assert (result.returncode, result.stdout + result.stderr) == (0, "")
        rows = re.findall(r"^tfmon_(\w+)\{(.*)\} (-?[\d.]+)$", text, re.MULTILINE)
        assert len(rows) == sum(not line.startswith("#") for line in text.splitlines())
        assert len({row[:2] for row in rows}) == len(rows)
        self.series = [(name, self.parse(labels), float(value)) for name, labels, value in rows]

    @staticmethod
    def parse(labels):
        pairs = re.findall(r'(\w+)=("(?:[^"\\]|\\.)*")', labels)
        return {key: json.loads(value) for key, value in pairs}

    def select(self, metric, wanted):
        wanted = {key: str(value) for key, value in wanted.items()}
        return [
            (labels, value)
            for name, labels, value in self.series
            if name == metric and wanted.items() <= labels.items()
        ]

    def values(self, metric, **wanted):
        return [value for _, value in self.select(metric, wanted)]

    def labels(self, metric, **wanted):
        return [labels for labels, _ in self.select(metric, wanted)]

    def sum(self, metric, **wanted):
        return sum(self.values(metric, **wanted))
