"""The databases that contenders write to: loaded, restored and inspected outside the timing."""
