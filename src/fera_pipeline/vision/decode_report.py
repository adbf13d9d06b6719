"""What a decoder has to tell the user about one file."""

from dataclasses import dataclass, field


@dataclass
class DecodeReport:
    """Filled in during decoding, and complete after the last frame. No notice names the file."""

    damaged_frame_count: int = 0
    notices: list[str] = field(default_factory=list)

    def add_notice(self, notice: str) -> None:
        if notice not in self.notices:
            self.notices.append(notice)
