# rl
