"""Runs, comparisons and profiles as tables, workbooks, reports, pictures and traces."""
