"""`combine`: one better forecast from several, with its weights and a certificate."""
