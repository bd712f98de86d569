"""`tiny-block`: a half-million-parameter block-diffusion model of arithmetic, in SDAR's checkpoint format."""

from pathlib import Path

CHECKPOINT = Path(__file__).parent / "checkpoint"
