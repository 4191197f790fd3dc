"""What a worker does with an execution: give it a turn, judge the outcome, and commit it."""
