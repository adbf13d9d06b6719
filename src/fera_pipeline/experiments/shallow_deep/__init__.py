"""Chudasama et al.'s comparison of shallow and deep models."""
