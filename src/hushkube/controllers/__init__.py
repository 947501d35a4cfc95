"""The control loops. Each is a pure plan over cached objects, and a small loop that feeds it keys."""
