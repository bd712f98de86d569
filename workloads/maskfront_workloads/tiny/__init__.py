"""`tiny`: a half-million-parameter masked-diffusion model of four puzzles, in LLaDA's checkpoint format."""

from pathlib import Path

CHECKPOINT = Path(__file__).parent / "checkpoint"
