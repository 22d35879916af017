"""The `hedgerow` command. Only what a command needs is imported, and only when it runs."""
