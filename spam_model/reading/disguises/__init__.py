"""Undoing the ways in which a sender makes text look different to a filter."""
