"""Plots, report.html, answers.pdf and exports, made from the files of a run and not its data."""
