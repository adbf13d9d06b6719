"""The live view and the game."""
