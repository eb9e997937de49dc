"""What a job will do: its settings, its inputs and the warm-up."""
