"""The windows of `fera live` and `fera play`."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np

from fera_pipeline.apps import game
from fera_pipeline.apps.live import LiveFace, LiveSession
from fera_pipeline.core.errors import InputError, format_install_hint
from fera_pipeline.inference.drawing import draw_face
from fera_pipeline.results.schema import list_labels

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
try:
    import pygame
except ImportError:
    raise InputError(f"Windows need pygame. {format_install_hint('pygame-ce')}") from None

FRAME_RATE = 60
MAX_WINDOW_SIZE = 960
INSET_SIZE = 144
STATUS_BAR_HEIGHT = 36


@contextmanager
def open_display() -> Iterator[None]:
    try:
        pygame.display.init()
        # Without a display SDL draws into memory, which would only look like a hang.
        is_headless = pygame.display.get_driver() in ("offscreen", "dummy")
    except pygame.error:
        is_headless = True
    if is_headless and not (os.environ.get("SDL_VIDEODRIVER") and pygame.display.get_init()):
        raise InputError(
            "There is no display to open a window on. Run this on a desktop; "
            "`fera live --no-window --record FILE` needs none."
        )
    pygame.font.init()
    try:
        yield
    finally:
        pygame.quit()


def _iterate_frames(session: LiveSession, title: str) -> Iterator[float]:
    """Yield the seconds since the last frame, until the window is closed or the source ends."""
    pygame.display.set_caption(title)
    previous_time = deadline = time.perf_counter()
    while session.is_running:
        for event in pygame.event.get():
            key = event.key if event.type == pygame.KEYDOWN else None
            if event.type == pygame.QUIT or key in (pygame.K_ESCAPE, pygame.K_q):
                return
        now = time.perf_counter()
        yield now - previous_time
        pygame.display.flip()
        # pygame's own clock counts whole milliseconds, so it cannot keep 60 frames a second.
        previous_time, deadline = (
            now,
            max(deadline + 1 / FRAME_RATE, time.perf_counter() - 2 / FRAME_RATE),
        )
        time.sleep(max(deadline - time.perf_counter(), 0))


def _downscale_image(image: np.ndarray, max_size: int) -> tuple[np.ndarray, float]:
    scale = min(max_size / max(image.shape[:2]), 1)
    return cv2.resize(image, None, fx=scale, fy=scale), scale


def _create_surface(image: np.ndarray) -> pygame.Surface:
    return pygame.image.frombuffer(image.data, image.shape[1::-1], "BGR")


def _scale_box(face: LiveFace, scale: float) -> dict[str, float]:
    return {name: face.row[name] * scale for name in ("x", "y", "width", "height")}


def show_scores(session: LiveSession) -> None:
    screen = pygame.display.set_mode(
        _downscale_image(session.image, MAX_WINDOW_SIZE)[0].shape[1::-1]
    )
    labels, drawn_counts = list_labels(session.columns), None
    for _ in _iterate_frames(session, "fera live (Esc ends it)"):
        if drawn_counts != (drawn_counts := (session.captured_count, session.scored_count)):
            image, scale = _downscale_image(session.image, MAX_WINDOW_SIZE)
            for face in session.faces:
                mesh = None if face.mesh is None else face.mesh * scale
                draw_face(image, face.row | _scale_box(face, scale), labels, face.expression, mesh)
            screen.blit(_create_surface(image), (0, 0))


def play_game(session: LiveSession) -> tuple[float, float]:
    """Run the Happiness game. Return the best score, and the window's frame rate."""
    screen = pygame.display.set_mode((game.FIELD_SIZE, game.FIELD_SIZE + STATUS_BAR_HEIGHT))
    field = screen.subsurface((0, STATUS_BAR_HEIGHT, game.FIELD_SIZE, game.FIELD_SIZE))
    font, state = pygame.font.Font(None, 26), game.Game()
    best_score, applied_count, frame_count, start_time = 0.0, 0, 0, time.perf_counter()
    for seconds in _iterate_frames(session, "The Happiness game (Esc ends it)"):
        keys, frame_count = pygame.key.get_pressed(), frame_count + 1
        if state.is_over and keys[pygame.K_SPACE]:
            state = game.Game()
        player = max(session.faces, key=lambda face: face.row["width"], default=None)
        expression = player.expression if player else "no face"
        for _ in range(-applied_count + (applied_count := session.scored_count)):
            state.apply_expression(expression == "happy")
        dx, dy = (
            keys[pygame.K_RIGHT] - keys[pygame.K_LEFT],
            keys[pygame.K_DOWN] - keys[pygame.K_UP],
        )
        state.advance_time(seconds, dx, dy)
        best_score = max(best_score, state.score)

        screen.fill((28, 36, 48))
        field.fill((12, 16, 24))
        colour = (240, 228, 66) if expression == "happy" else (86, 180, 233)
        inset, scale = _downscale_image(session.image, INSET_SIZE)
        inset_surface = _create_surface(inset)
        if player:
            pygame.draw.rect(inset_surface, colour, list(_scale_box(player, scale).values()), 2)
        field.blit(
            pygame.transform.flip(inset_surface, True, False), (game.FIELD_SIZE - inset.shape[1], 0)
        )
        for x, y in state.debris:
            pygame.draw.rect(field, (230, 120, 60), (x, y, game.DEBRIS_SIZE, game.DEBRIS_SIZE))
        pygame.draw.rect(
            field, colour, (state.x, state.y, game.PLAYER_SIZE, game.PLAYER_SIZE), border_radius=8
        )
        for x, text in (
            (10, f"Health {state.health}"),
            (170, f"Score {state.score:.1f}"),
            (378, expression),
        ):
            screen.blit(font.render(text, True, "white"), (x, 9))
        if state.is_over or state.score < 3:
            hint = (
                "Game over. Space starts again."
                if state.is_over
                else "Arrow keys dodge. Smile to thin the debris."
            )
            hint_surface = font.render(hint, True, "white")
            field.blit(hint_surface, hint_surface.get_rect(center=field.get_rect().center))
    return best_score, frame_count / (time.perf_counter() - start_time)
