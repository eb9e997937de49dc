"""What labels change: the table that holds them, the experts' corrections, their weights and their scores."""
