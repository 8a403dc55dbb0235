"""report.html: one offline file."""

from markupsafe import escape

from opconform.reports.markdown import render_markdown
from opconform.reports.record import Report


def render_html(report: Report) -> str:
    return f'<!doctype html><meta charset="utf-8"><pre>{escape(render_markdown(report))}</pre>\n'
