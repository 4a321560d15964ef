"""Parsers from stored columns to numbers, dates, categories and row identifiers."""
