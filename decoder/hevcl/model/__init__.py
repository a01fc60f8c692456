"""What pictures cost, what a machine charges for that, and the frame rate and placement that follow."""
