"""The methods besides the default emulator. Each only says what χ(θ) is."""
