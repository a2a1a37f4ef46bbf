"""At γ = 1: episodes that never end, and their reward per step."""
