"""Emote: a small CNN with a QDA for each action unit."""
