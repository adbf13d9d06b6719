"""The rules of Ouellet's Happiness game. Lengths are pixels, from the top left."""

import random
from dataclasses import dataclass, field

FIELD_SIZE, PLAYER_SIZE, DEBRIS_SIZE = 512, 44, 10
SPEED = 200
MAX_STEP_SECONDS = 0.1  # so that nothing passes through the player when the window stalls


@dataclass
class Game:
    """`spawn_interval` is the seconds between pieces of debris; `score`, the seconds survived."""

    x: float = (FIELD_SIZE - PLAYER_SIZE) / 2
    y: float = FIELD_SIZE - 2 * PLAYER_SIZE
    health: int = 50
    score: float = 0.0
    spawn_interval: float = 1.0
    debris: list[tuple[float, float]] = field(default_factory=list)
    random_generator: random.Random = field(default_factory=random.Random)
    _seconds_since_spawn: float = 0.0

    @property
    def is_over(self) -> bool:
        return self.health <= 0

    def apply_expression(self, is_happy: bool) -> None:
        """Called once for each prediction."""
        self.spawn_interval = (
            min(self.spawn_interval + 0.03, 0.7)
            if is_happy
            else max(self.spawn_interval - 0.02, 0.01)
        )

    def advance_time(self, seconds: float, dx: int, dy: int) -> None:
        """`dx` and `dy` are -1, 0 or 1."""
        if self.is_over:
            return
        seconds = min(seconds, MAX_STEP_SECONDS)
        step = SPEED * seconds
        self.score += seconds
        self.x = min(max(self.x + dx * step, 0), FIELD_SIZE - PLAYER_SIZE)
        self.y = min(max(self.y + dy * step, 0), FIELD_SIZE - PLAYER_SIZE)
        falling = [(x, y + step) for x, y in self.debris if y + step < FIELD_SIZE]
        self.debris = [
            (x, y)
            for x, y in falling
            if not (
                -DEBRIS_SIZE < x - self.x < PLAYER_SIZE and -DEBRIS_SIZE < y - self.y < PLAYER_SIZE
            )
        ]
        self.health = max(self.health - len(falling) + len(self.debris), 0)
        self._seconds_since_spawn += seconds
        if self._seconds_since_spawn >= self.spawn_interval:
            self._seconds_since_spawn = 0
            self.debris.append(
                (self.random_generator.uniform(0, FIELD_SIZE - DEBRIS_SIZE), -DEBRIS_SIZE)
            )
