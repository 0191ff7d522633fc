"""What other code does inside a block: the hooks on requests, programs and files, and their rules."""
